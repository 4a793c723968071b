"""A stream's peers: the same spectrogram from CMSIS-DSP, before the export's own classifier."""

from dataclasses import replace
from functools import partial

import numpy as np

from tinysec.bench.peers.peer import Peer, PeerCode, Task, render
from tinysec.codegen.emit import emit
from tinysec.codegen.kernels.code import Context
from tinysec.codegen.kernels.generate import generate
from tinysec.ir import spectral
from tinysec.ir.bundle import Bundle
from tinysec.run import cmsis_dsp, cmsis_nn
from tinysec.targets.boards import load_board

_FILES = {
    "q15": (
        "BasicMathFunctions/arm_mult_q15.c",
        "FastMathFunctions/arm_vlog_q15.c",
        "TransformFunctions/arm_cfft_q15.c",
        "TransformFunctions/arm_cfft_radix4_q15.c",
        "TransformFunctions/arm_bitreversal.c",
    ),
    "f32": (
        "ComplexMathFunctions/arm_cmplx_mult_real_f32.c",
        "SupportFunctions/arm_q15_to_float.c",
        "TransformFunctions/arm_cfft_f32.c",
        "TransformFunctions/arm_cfft_radix8_f32.c",
    ),
}
_SHARED = (
    "CommonTables/arm_common_tables.c",
    "CommonTables/arm_const_structs.c",
    "FastMathFunctions/arm_vlog_f32.c",
    "TransformFunctions/arm_bitreversal2.c",
)
# Arm recommends the first. The others were the fastest of a search, for float and for Q15.
_SETTINGS = tuple(
    f"gcc {flags} -DARM_MATH_LOOPUNROLL"
    for flags in (
        "-Ofast",
        "-Ofast -ffp-contract=off -fsched-pressure",
        "-O2 -fsched-pressure -funroll-loops",
    )
)
_Q15_LOG = f"{_SETTINGS[0]} -DLOG_Q15"


def _export(task: Task) -> Bundle:
    assert task.program is not None
    context, options = Context("own", task.room.zero_wait), replace(task.options, name="own")
    code = generate(task.model, task.program, context)
    return emit(task.model, task.program, code, context, options, load_board(options.board))


def _chain(numbers: str, table_log: bool, task: Task) -> PeerCode:
    tree = cmsis_dsp.SOURCES.tree()
    own = _export(task)
    library = [tree / "Source" / file for file in (*_FILES[numbers], *_SHARED)]
    includes = [tree / "Include", tree / "PrivateInclude"]
    if files := own.manifest.details.get("cmsis_nn_sources"):
        networks = cmsis_nn.source_tree(task.options.cmsis_nn)
        library += [networks / "Source" / file for file in files]
        includes.append(networks / "Include")
    hann = spectral.hann()
    return PeerCode(
        source=render(
            "stream.c.j2",
            numbers=numbers,
            table_log=table_log,
            hann=hann,
            hann_q15=np.repeat(np.rint(hann * 32767), 2).astype(np.int16),
            fractions=np.rint(640 * np.log10(1 + np.arange(0.5, 256) / 256) * 256).astype(np.int32),
        ),
        types=render("stream.h.j2", numbers=numbers),
        library=tuple(library),
        includes=tuple(includes),
        headers={
            "own.h": own.sources["own.h"],
            "own.c": own.sources["own.c"],
            "cmsis_compiler.h": render("cmsis_compiler.h.j2"),
        },
    )


PEERS = (
    Peer("CMSIS-DSP Q15", partial(_chain, "q15", False), (*_SETTINGS, _Q15_LOG)),
    Peer("CMSIS-DSP float", partial(_chain, "f32", False), _SETTINGS),
    # The library's logarithms are slow, so these two also get a table like the export's.
    Peer("CMSIS-DSP Q15, table log", partial(_chain, "q15", True), _SETTINGS, is_tool=False),
    Peer("CMSIS-DSP float, table log", partial(_chain, "f32", True), _SETTINGS, is_tool=False),
)
