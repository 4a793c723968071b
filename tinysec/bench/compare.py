"""Run a model through its peers, with the compiler, rows and timing model that the export had."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args

import numpy as np

from tinysec.bench.cache import digest_of, digest_of_logic, remembered
from tinysec.bench.harness import QemuProgram
from tinysec.bench.peers import peers_for
from tinysec.bench.peers.build import Built, builds, compilers, settings_of
from tinysec.bench.peers.peer import CannotTake, Peer, Task
from tinysec.bench.result import FAILED, MEASURED, PeerBuild, PeerResult, Speed
from tinysec.bench.speed import branches, measure, rows_within, work_per_row
from tinysec.ir import Array
from tinysec.ir.bundle import Bundle
from tinysec.ir.interface import Role, interface_of
from tinysec.run.image.layout import lay_out
from tinysec.run.image.model import pack_rows
from tinysec.support import assets, progress
from tinysec.support.errors import TinysecError
from tinysec.support.options import Options
from tinysec.targets import placement
from tinysec.targets.boards import Board, load_board
from tinysec.timing.parameters import Level, parameters
from tinysec.timing.profile import Profile

# Without trees, a peer takes nearly the same path on every row. So it is timed on a few, or on one
# if that is much work.
_STEADY_ROWS, _STEADY_WORK = 4, 30_000
_CHECKED = (50_000_000, 10_000)  # how much to run for a peer's agreement: work, and rows
OUT_OF_RANGE = 1000  # 30 dB
_PACKAGE = Path(__file__).parents[1]
# The modules that turn a linked program into figures, and a peer's C into that program.
_TIMING = (
    *("timing/caches", "timing/decode", "timing/isa", "timing/pipeline", "timing/predictor"),
    *("timing/profiler", "timing/program", "timing/replay", "timing/steps", "bench/speed"),
)
_LINKING = (
    *("bench/compare", "bench/harness", "bench/peers/build", "bench/result"),
    *("run/image/layout", "targets/placement", "timing/memory_map"),
)


def compare_peers(
    bundle: Bundle, rows: Array, timed: Array, options: Options, mode: str, clang: bool = False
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
        timed = timed[: _STEADY_ROWS if work_per_row(model) < _STEADY_WORK else 1]
    # Only what a peer can depend on, so that the cache serves other names and backends.
    options = Options(
        cmsis_nn=options.cmsis_nn, dtcm=options.dtcm, itcm=options.itcm, axi=options.axi
    )
    room = placement.room(board, options, row_bytes=interface.row_bytes)
    program = bundle.program if interface.find(Role.MODEL) else None
    task = Task(model, checked, options, room, program, clang, board.core.name)
    samples = {"agreement": checked}
    if not interface.stateful:
        samples["agreement_out_of_range"] = checked * float(OUT_OF_RANGE)
    checks = {
        figure: (pack_rows(bundle.manifest, x), model.evaluate(x).index)
        for figure, x in samples.items()
    }
    packed = pack_rows(bundle.manifest, timed)
    results = []
    for peer in peers_for(model.input.format):
        with progress.working(f"Comparing with {peer.name}"):
            try:
                result = _compare(peer, task, checks, packed, board, mode)
            except CannotTake as refusal:
                result = PeerResult(name=peer.name, status=str(refusal))
            except TinysecError as error:
                progress.note(str(error))
                cause = str(error).partition("\n")[0].rstrip(":")
                result = PeerResult(name=peer.name, status=FAILED + cause)
        results.append(replace(result, is_tool=peer.is_tool, is_converter=peer.is_converter))
    return results


@cache
def _source_digests() -> tuple[str, str]:
    """Of the timing model's rules, and of all that links and places a peer."""
    rules, linking = (
        digest_of_logic(*(_PACKAGE / f"{name}.py" for name in names))
        for names in (_TIMING, _LINKING)
    )
    folders = [assets.TEMPLATES / name for name in ("peers/peer.h.j2", "image/qemu.ld.j2")]
    folders += [assets.FIRMWARE / name for name in ("model", "qemu")]
    return rules, digest_of(*folders) + linking


def _timing_key(board: Board) -> str:
    records = [parameters(board, level, cold=False).tobytes() for level in get_args(Level)]
    return repr((_source_digests()[0], records, board.clock_hz, [f.name for f in fields(Speed)]))


def _compare(
    peer: Peer,
    task: Task,
    checks: Mapping[str, tuple[Array, Array]],
    timed: Array,
    board: Board,
    mode: str,
) -> PeerResult:
    """``checks`` has the packed rows and the right answers for each figure of agreement.

    The result is cached by the peer's C. Each run is cached too, by its machine code, so a change
    to this package costs a relink, and only what then differs runs again.
    """
    code, timing_key = peer.convert(task), _timing_key(board)

    def result() -> PeerResult:
        tried: dict[PeerBuild, tuple[Built, QemuProgram, Speed, Speed]] = {}
        for built in builds(peer, task, code):
            with suppress(placement.DoesNotFit):
                program, placed, zero_wait = _place_and_time(
                    built, task, timed, board, mode, timing_key
                )
                means = placed.instructions, placed.cycles, placed.cycles_cold, zero_wait.cycles
                flash = program.layout.flash_bytes
                build = PeerBuild(built.settings, flash, *(spread.mean for spread in means))
                tried[build] = built, program, placed, zero_wait
        if not tried:
            return PeerResult(name=peer.name, status="its code does not fit the board")
        built, program, _, _ = tried[min(tried, key=attrgetter("cycles"))]
        replies = {figure: program.answer(rows) for figure, (rows, _) in checks.items()}
        agreements: dict[str, Any] = {
            figure: float(np.mean(replies[figure].answers.index == expected))
            for figure, (_, expected) in checks.items()
        }
        return PeerResult(
            name=peer.name,
            status=MEASURED,
            settings=built.settings,
            rows=len(task.rows),
            **agreements,
            flash_bytes=min(build.flash_bytes for build in tried),
            flash_bytes_cold=min(tried, key=attrgetter("cycles_cold")).flash_bytes,
            ram_bytes=program.layout.ram_bytes,
            stack_bytes=replies["agreement"].stack_bytes,
            toolchain_seconds=round(min(run[0].seconds for run in tried.values()), 2),
            speed=_best([run[2] for run in tried.values()]),
            zero_wait=_best([run[3] for run in tried.values()]),
            builds=tuple(tried),
        )

    source = replace(code, seconds=0), digest_of(*code.library), interface_of(task.model, "peer")
    tools = settings_of(peer, code, task), compilers(), _source_digests(), timing_key
    caps = repr(task.options), repr(board.memories), mode
    return remembered(result, key=(peer.name, repr(source), repr(tools), caps, checks, timed))


def _best(speeds: list[Speed]) -> Speed:
    """Each figure at its least, with the range of the build that gave it."""
    figures = {}
    for name in (field.name for field in fields(Speed)):
        judged = "cycles" if name == "latency_us" else name.removesuffix("_range")
        winner = min(speeds, key=lambda speed: getattr(getattr(speed, judged), "mean", 0))
        figures[name] = getattr(winner, name)
    return Speed(**figures)


def _place_and_time(
    built: Built, task: Task, timed: Array, board: Board, mode: str, timing_key: str
) -> tuple[QemuProgram, Speed, Speed]:
    """The zero-wait run shows which functions are hottest, and they get the fast memory."""

    def run(heat: Mapping[str, float], mode: str) -> tuple[QemuProgram, Speed, dict[str, float]]:
        layout = lay_out(built.model_object, heat, board, task.options, mode)
        program = QemuProgram(built.model_object, layout)

        def timing() -> tuple[Speed, dict[str, float]]:
            calls = interface_of(task.model, "peer")
            speed, profile = measure(program, calls, timed, fixed_input=built.fixed_input)
            return speed, _heat(program, profile)

        image = [(section.address, section.size, section.data) for section in program.elf.sections]
        key = image, program.memory.regions().tobytes(), timing_key, timed
        return program, *remembered(timing, key=key)

    layout = lay_out(built.model_object, {}, board, task.options, mode)  # refuse before any run
    program, zero_wait, heat = run({}, "tcm")
    touched = [s for s in layout.sections if s.kind == "zeroed" or "tinysec_" not in s.name]
    if all(board.memories[layout.home(section)].zero_wait for section in touched):
        return program, zero_wait, zero_wait
    return *run(heat, mode)[:2], zero_wait


def _heat(program: QemuProgram, profile: Profile) -> dict[str, float]:
    """Instructions run for each byte of a function."""
    functions = [symbol for symbol in program.elf.symbols if symbol.is_function and symbol.size]
    ran = {name: cost.instructions for name, cost in profile.functions.items()}
    heat = {f.name.partition(".")[0]: ran.get(f.name, 1e-3) / f.size for f in functions}
    return heat | {name: np.inf for name in heat if name.startswith(("peer_", "tinysec_infer"))}
