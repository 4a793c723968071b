"""The peers must compute the same spectrogram, or their cycles mean nothing."""

from dataclasses import replace

import numpy as np
import pytest

from tests.stream.signals import fitted
from tinysec.bench.harness import QemuProgram
from tinysec.bench.peers.build import builds
from tinysec.bench.peers.peer import Task
from tinysec.bench.peers.stream import PEERS
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import pack_rows
from tinysec.targets.boards import load_board
from tinysec.targets.placement import Room


@pytest.mark.parametrize("name", ["CMSIS-DSP float", "CMSIS-DSP Q15, table log"])
def test_a_peer_gives_the_exports_verdicts(name, emulator):
    _, compiled, rows = fitted("linear")
    if "Q15" in name:  # it loses weak noise
        rows = rows[np.median(compiled.estimator[0].transform(rows), axis=1) > -70]
    bundle, options = compiled.bundle, compiled.options
    task = Task(bundle.model, rows, options, Room(1 << 16, 1 << 20), program=bundle.program)
    peer = next(peer for peer in PEERS if peer.name == name)
    (built,) = builds(replace(peer, settings=peer.settings[:1]), task)
    layout = lay_out(built.model_object, {}, load_board(options.board), options, "tcm")
    answers = (
        QemuProgram(built.model_object, layout).answer(pack_rows(bundle.manifest, rows)).answers
    )
    assert len(set(answers.index)) > 1
    np.testing.assert_array_equal(answers.index, bundle.run(rows).index)
