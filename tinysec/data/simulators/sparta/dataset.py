"""Simulated passes as labelled rows, or as a SigMF recording."""

import hashlib
import json
import tarfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinysec.data.sigmf import ARCHIVE, DATA, META
from tinysec.data.simulators.sparta.schedule import PASS_SLOTS
from tinysec.data.simulators.sparta.uplink import Scenario, Slot, simulate_pass
from tinysec.ir.graph import Array
from tinysec.ir.spectral import PATCH_SAMPLES, SAMPLE_RATE, Stft
from tinysec.support import workers
from tinysec.support.errors import TinysecError
from tinysec.support.files import replacing
from tinysec.support.progress import track

VERSION = 1
_WORTH_WORKERS = 5000  # patches
SIGMF_SUFFIXES = (META, DATA, ARCHIVE)


class Patches(NamedTuple):
    x: Array
    y: Array  # class names
    group: Array  # the pass
    tactic: Array


def pass_rows(
    scenario: Scenario,
    number: int,
    slots: int = PASS_SLOTS,
    iq: bool = False,
    traffic: bool = False,
) -> Patches:
    """Each row is a patch in dB, or its ``iq`` samples, then the ``traffic`` record if asked."""
    simulated = list(simulate_pass(scenario, number, slots))
    x = np.array([slot.iq for slot in simulated])
    if not iq:
        x = Stft().evaluate(x).astype(np.float32)
    if traffic:
        x = np.hstack([x, [slot.traffic for slot in simulated]], dtype=np.float32)
    labels, tactics, _ = zip(*(slot.spell for slot in simulated), strict=True)
    return Patches(x, np.array(labels), np.full(slots, number), np.array(tactics))


def join(passes: Iterable[Patches]) -> Patches:
    return Patches(*map(np.concatenate, zip(*passes, strict=True)))


def write_patches(path: Path, scenario: Scenario, count: int, iq: bool, traffic: bool) -> Patches:
    """Passes do not depend on each other, so a large set is simulated on every core."""
    sizes = [min(PASS_SLOTS, count - first) for first in range(0, count, PASS_SLOTS)]
    jobs = (partial(pass_rows, scenario, i, slots, iq, traffic) for i, slots in enumerate(sizes))
    with (
        replacing(path) as scratch,
        scratch.open("wb") as file,
        workers.results(jobs, n_jobs=-1 if count > _WORTH_WORKERS else 1) as passes,
    ):
        patches = join(track(passes, "Simulating", len(sizes)))
        np.savez(
            file,
            X=patches.x,
            y=patches.y,
            group=patches.group,
            tactic=patches.tactic,
            scenario=json.dumps(asdict(scenario)),
            tinysec_version=VERSION,
        )
    return patches


def write_recording(path: Path, scenario: Scenario, slots: Iterable[Slot]) -> Counter[str]:
    """Write a SigMF archive, or the pair of which ``path`` is one. Counts the slots by class."""
    meta, data = path.with_suffix(META), path.with_suffix(DATA)
    if path.suffix == ARCHIVE:
        with replacing(path) as scratch:
            parts = scratch.with_name(meta.name), scratch.with_name(data.name)
            counts = _write_pair(*parts, scenario, slots)
            with tarfile.open(scratch, "w") as archive:
                for part in parts:
                    member = tarfile.TarInfo(f"{path.stem}/{part.name}")  # no owner, no time
                    member.size = part.stat().st_size
                    with part.open("rb") as content:
                        archive.addfile(member, content)
        return counts
    partner = data if path == meta else meta
    if partner.exists() and not path.exists():
        raise TinysecError(f"{partner} exists, and would be replaced. Choose another name.")
    with replacing(meta) as new_meta, replacing(data) as new_data:
        return _write_pair(new_meta, new_data, scenario, slots)


def _write_pair(meta: Path, data: Path, scenario: Scenario, slots: Iterable[Slot]) -> Counter[str]:
    annotations: list[dict[str, Any]] = []
    checksum = hashlib.sha512()
    with data.open("wb") as file:
        for index, slot in enumerate(slots):
            samples = slot.iq.astype("<i2").tobytes()
            file.write(samples)
            checksum.update(samples)
            annotations.append(
                {
                    "core:sample_start": index * PATCH_SAMPLES,
                    "core:sample_count": PATCH_SAMPLES,
                    "core:label": slot.spell.label,
                    "core:comment": slot.spell.tactic,
                    "tinysec:side": slot.traffic.tolist(),
                }
            )
    description = {
        "core:version": "1.2.0",
        "core:datatype": "ci16_le",
        "core:sample_rate": SAMPLE_RATE,
        "core:sha512": checksum.hexdigest(),
        "core:description": "A simulated CCSDS telecommand uplink. Nothing was transmitted.",
        "core:recorder": "tinysec simulate sparta",
        "core:extensions": [{"name": "tinysec", "version": f"{VERSION}.0.0", "optional": True}],
        "tinysec:scenario": asdict(scenario),
    }
    captures = [{"core:sample_start": 0}]
    document = {"global": description, "captures": captures, "annotations": annotations}
    meta.write_text(json.dumps(document) + "\n", encoding="utf-8")
    return Counter(annotation["core:label"] for annotation in annotations)
