"""Run a model through its peers, with the compiler, rows and timing model that the export had."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np

from tinysec.bench.cache import digest_of, remembered
from tinysec.bench.harness import QemuProgram
from tinysec.bench.peers import peers_for
from tinysec.bench.peers.build import Built, builds
from tinysec.bench.peers.peer import CannotTake, Peer, Task
from tinysec.bench.result import FAILED, MEASURED, PeerResult, Speed
from tinysec.bench.speed import branches, measure, rows_within
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.ir.interface import Interface, Role, interface_of
from tinysec.run import toolchain
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import pack_rows
from tinysec.support import assets, progress
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets import placement
from tinysec.targets.boards import Board, load_board
from tinysec.timing.profile import Profile

_STEADY_ROWS = 4  # without trees, a peer takes nearly the same path on every row
_CHECKED = (50_000_000, 10_000)  # how much to run for a peer's agreement: work, and rows
_RESULTS_DEPEND_ON = (
    *("bench/compare.py", "bench/harness.py", "bench/peers", "bench/result.py", "bench/speed.py"),
    *("run/image/layout.py", "passes/fold.py", "targets/placement.py", "targets/cores"),
    *(f"timing/{name}.py" for name in ("caches", "decode", "isa", "memory_map", "parameters")),
    *(f"timing/{name}.py" for name in ("pipeline", "predictor", "profiler", "program")),
    *(f"timing/{name}.py" for name in ("jit", "replay", "steps")),
)


def compare_peers(
    bundle: Bundle, rows: Array, timed: Array, options: Options, mode: str
) -> list[PeerResult]:
    if bundle.change and not bundle.shrunk:
        raise TinysecError(
            "A budget shrank this model, and the export does not hold the smaller one to give to "
            "the peers. Export it again, or use --no-compare."
        )
    model, board = replace(bundle.shrunk or bundle.model, fitted=None), load_board(options.board)
    checked = rows[rows_within(model, len(rows), *_CHECKED)]
    interface = bundle.manifest.interface
    if not (interface.stateful or branches(model)):
        timed = timed[:_STEADY_ROWS]
    # Only what a peer can depend on, so that the cache serves other names and backends.
    options = Options(
        cmsis_nn=options.cmsis_nn, dtcm=options.dtcm, itcm=options.itcm, axi=options.axi
    )
    room = placement.room(board, options, row_bytes=interface.row_bytes)
    task = Task(
        model, checked, options, room, bundle.program if interface.find(Role.MODEL) else None
    )
    packed = pack_rows(bundle.manifest, checked), pack_rows(bundle.manifest, timed)
    results = []
    for peer in peers_for(model.input.format):
        with progress.working(f"Comparing with {peer.name}"):
            try:
                result = remembered(_compare, peer, task, *packed, board, mode, key=_sources())
            except TinysecError as error:  # not cached: the cause may pass
                progress.note(str(error))
                cause = str(error).partition("\n")[0].rstrip(":")
                result = PeerResult(name=peer.name, status=FAILED + cause)
        results.append(replace(result, is_tool=peer.is_tool, is_converter=peer.is_converter))
    return results


@cache
def _sources() -> tuple[str, ...]:
    package = Path(__file__).parents[1]
    folders = [
        *(assets.TEMPLATES / name for name in ("peers", "interfaces")),
        assets.TEMPLATES / "image" / "link.ld.j2",
    ]
    folders += [assets.FIRMWARE / name for name in ("arm-none-eabi.cmake", "model", "qemu")]
    digest = digest_of(*folders, *(package / name for name in _RESULTS_DEPEND_ON))
    return digest, toolchain.version("arm-none-eabi-gcc"), version("emlearn"), version("m2cgen")


def _compare(
    peer: Peer, task: Task, checked: Array, timed: Array, board: Board, mode: str
) -> PeerResult:
    calls = interface_of(task.model, "peer")
    tried = []
    try:
        for built in builds(peer, task):
            tried.append((built, *_place_and_time(built, calls, timed, board, task.options, mode)))
    except CannotTake as refusal:
        return PeerResult(name=peer.name, status=str(refusal))
    except placement.DoesNotFit:
        if not tried:
            return PeerResult(name=peer.name, status="its code does not fit the board")
    built, program, speed, _ = min(tried, key=lambda attempt: _slowness(attempt[2]))
    replies = program.answer(checked)
    return PeerResult(
        name=peer.name,
        status=MEASURED,
        settings=built.settings,
        rows=len(checked),
        agreement=float(np.mean(replies.answers.index == task.model.evaluate(task.rows).index)),
        flash_bytes=program.layout.flash_bytes,
        ram_bytes=program.layout.ram_bytes,
        stack_bytes=replies.stack_bytes,
        toolchain_seconds=round(min(attempt[0].seconds for attempt in tried), 2),
        speed=speed,
        zero_wait=min((attempt[3] for attempt in tried), key=_slowness),
    )


def _place_and_time(
    built: Built, calls: Interface, timed: Array, board: Board, options: Options, mode: str
) -> tuple[QemuProgram, Speed, Speed]:
    """The zero-wait run shows which functions are hottest, and they get the fast memory."""

    def linked(heat: Mapping[str, float], mode: str) -> QemuProgram:
        layout = lay_out(built.model_object, heat, board, options, mode)
        return QemuProgram(built.model_object, layout)

    layout = lay_out(built.model_object, {}, board, options, mode)  # refuse before any run
    program = linked({}, "tcm")
    zero_wait, profile = measure(program, calls, timed, fixed_input=built.fixed_input)
    own = [section for section in layout.sections if "tinysec_" not in section.name]
    if {layout.home(section) for section in own} <= {"itcm", "dtcm"}:
        return program, zero_wait, zero_wait
    program = linked(_heat(program, profile), mode)
    speed, _ = measure(program, calls, timed, fixed_input=built.fixed_input)
    return program, speed, zero_wait


def _heat(program: QemuProgram, profile: Profile) -> dict[str, float]:
    """Instructions run for each byte of a function."""
    functions = [symbol for symbol in program.elf.symbols if symbol.is_function and symbol.size]
    ran = {name: cost.instructions for name, cost in profile.functions.items()}
    heat = {f.name.partition(".")[0]: ran.get(f.name, 1e-3) / f.size for f in functions}
    return heat | {name: np.inf for name in heat if name.startswith(("peer_", "tinysec_infer"))}


def _slowness(speed: Speed) -> float:
    return speed.cycles.mean * (speed.cycles_fixed_input or speed.cycles).mean
