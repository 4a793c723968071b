"""Calls, branches and caches: what the short sequences do not reach."""

import tracemalloc

import numpy as np
import pytest

from tinysec.run import qemu
from tinysec.run.elf import Elf
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import load_board
from tinysec.timing import memory_map
from tinysec.timing.profiler import Profiler

BOARD = load_board()
FILL = BOARD.parameters["flash_line_fill"]
LINES = 4096

ASSEMBLY = f"""
.macro function name
.global \\name; .balign 8; .thumb_func; \\name:
.endm

function leaf;    nop; nop; bx lr
function tail;    nop; b leaf
function caller;  push {{r4, lr}}; bl leaf; bl tail; pop {{r4, pc}}
function recurse; push {{r4, lr}}; subs r0, #1; it ne; blne recurse; pop {{r4, pc}}

function early_flags; 1: subs.w r0, #1; .rept 6; nop.w; .endr; bne.w 1b; bx lr
function late_flags;  1: .rept 6; nop.w; .endr; subs.w r0, #1; bne.w 1b; bx lr
function coin;    movw r2, #1000
                  1: eor r0, r0, r0, lsl #13; eor r0, r0, r0, lsr #17; eors r0, r0, r0, lsl #5
                  bmi 2f; nop; 2: subs r2, #1; bne 1b; bx lr

.macro stream name, lines, ahead
function \\name;  ldr r0, =table; movw r1, #\\lines
                  1: \\ahead; ldr r2, [r0, #28]; .rept 60; nop; .endr
                  add r0, #32; subs r1, #1; bne 1b; bx lr; .ltorg
.endm
stream few_lines, 64, nop
stream many_lines, {LINES}, nop
stream preloaded, {LINES}, "pld [r0, #32]"

function spin;    1: subs r0, #1; bne 1b; bx lr
.section .rodata; .balign 32; table: .space {32 * LINES + 64}
"""
MAIN = """
void leaf(), tail(), caller(), recurse(int), early_flags(int), late_flags(int), coin(int);
void few_lines(), many_lines(), preloaded(), spin(int);
volatile int ticks;
void tick(void) { leaf(); ticks++; }
int main(void) {
    for (volatile int twice = 0; twice < 2; twice++) {
        tail(); caller(); recurse(5); early_flags(100); late_flags(100); coin(1 + twice);
        few_lines(); many_lines(); preloaded();
    }
    volatile unsigned *systick = (void *)0xE000E010;
    systick[1] = 5000; systick[0] = 7;
    spin(1000000);
    systick[0] = 0;
    return ticks == 0;
}
"""
NAMES = ["tail", "caller", "recurse", "early_flags", "late_flags", "coin"]
NAMES += ["few_lines", "many_lines", "preloaded", "spin"]


@pytest.fixture(scope="module")
def path(link):
    return link(c=MAIN, s=ASSEMBLY)


@pytest.fixture(scope="module")
def in_tcm(path, trace):
    return trace(path, NAMES, scopes={Elf.load(path).symbol("tail").address: "jump"}).finish(
        listing=True
    )


@pytest.fixture(scope="module")
def on_board(path, trace):
    return trace(path, NAMES[6:9], memory_map.as_if_on_board(BOARD)).finish()


def instructions(profile):
    return [call.instructions for call in profile.calls]


def test_a_call_includes_callees_tail_calls_and_recursion(in_tcm):
    assert instructions(in_tcm["tail"]) == [5, 5]
    assert instructions(in_tcm["caller"]) == [12, 12]
    assert instructions(in_tcm["recurse"]) == [25, 25]


def test_functions_and_scopes_divide_a_call(in_tcm):
    profile = in_tcm["caller"]
    own = {name: cost.instructions for name, cost in profile.functions.items()}
    assert own == {"caller": 4, "tail": 2, "leaf": 6}
    assert {name: cost.instructions for name, cost in profile.scopes.items()} == {"": 7, "jump": 5}


@pytest.mark.parametrize("name", NAMES)
def test_the_causes_add_up_to_the_cycles(in_tcm, name):
    profile = in_tcm[name]
    mean = np.mean([call.warm.nominal for call in profile.calls])
    assert sum(sum(line.cycles.values()) for line in profile.lines) == pytest.approx(mean)
    assert profile.total.limit <= profile.total.cycles == pytest.approx(mean)


def test_an_interrupt_is_no_part_of_the_call_that_it_interrupts(in_tcm):
    assert instructions(in_tcm["spin"]) == [2_000_001]


@pytest.mark.parametrize(("name", "lost"), [("early_flags", 6), ("late_flags", 8)])
def test_one_run_of_a_loop_loses_what_was_measured(in_tcm, name, lost):
    """jnk0le's template: a loop that has not run before, with its flags set early or late."""
    assert set(in_tcm[name].calls[0].cold) == {100 * 4 + 1 + lost}


def test_an_unpredictable_branch_widens_the_range(in_tcm):
    profile = in_tcm["coin"]
    low, nominal, high = profile.calls[1].warm
    assert profile.total.mispredict == pytest.approx(500 * 6, rel=0.1)
    assert profile.always_right <= low < nominal - 2000 < high - 4000 < profile.always_wrong


def test_data_that_fits_the_cache_is_slow_only_when_cold(in_tcm, on_board):
    call = on_board["few_lines"].calls[0]
    assert call.warm.nominal == in_tcm["few_lines"].calls[0].warm.nominal
    first_word = FILL.nominal - 6
    assert call.cold.nominal - call.warm.nominal == pytest.approx(64 * first_word, rel=0.15)
    assert call.cold.low < call.cold.nominal < call.cold.high


def test_a_stream_pays_for_each_line_unless_it_is_preloaded(in_tcm, on_board):
    def waits(name):
        warm, ideal = on_board[name].calls[1].warm, in_tcm[name].calls[1].warm
        return [(a - b) / LINES for a, b in zip(warm, ideal, strict=True)]

    expected = [FILL.low - 3 * 2, FILL.nominal - 3 * 2, FILL.high - 3 * 1]  # less three beats
    assert waits("many_lines") == pytest.approx(expected, rel=0.02)
    assert waits("preloaded")[1] < 0.1
    assert on_board["preloaded"].unknown_preloads == 0


@pytest.fixture(scope="module")
def events(path):
    chunks = []
    qemu.run(Elf.load(path), chunks.append)
    return np.concatenate(chunks)


def test_how_the_trace_is_cut_changes_nothing(path, events):
    def profiles(cuts):
        profiler = Profiler(Elf.load(path), NAMES[:7], memory_map.as_if_on_board(BOARD))
        for chunk in np.split(events[:20_000], cuts):
            profiler.feed(chunk)
        return profiler.finish()

    assert profiles([*range(100), *range(100, 20_000, 97)]) == profiles([])


def test_a_long_call_is_as_much_slower_when_cold_as_a_short_one(in_tcm):
    def extra(name):
        call = in_tcm[name].calls[0]
        return [cold - warm for cold, warm in zip(call.cold, call.warm, strict=True)]

    assert extra("spin")[1] == extra("late_flags")[1] > 0


def test_memory_does_not_grow_with_the_run(path):
    profiler = Profiler(Elf.load(path), ["spin"], memory_map.zero_wait(), ranges=False)
    entry = Elf.load(path).symbol("spin").address
    loop = np.tile(np.array([entry, entry + 2], np.uint64), 50_000)
    profiler.feed(loop)
    tracemalloc.start()
    for _ in range(30):
        profiler.feed(loop)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 100_000
    assert instructions(profiler.finish()["spin"]) == [3_100_000]


def test_an_unknown_instruction_is_an_error(link):
    elf = Elf.load(
        link(c="int main(void) {}", s=".thumb_func; odd: nop; .inst.w 0xEE010F10; bx lr")
    )
    profiler = Profiler(elf, ["odd"], memory_map.zero_wait())
    with pytest.raises(TinysecError, match=r"no rule for `mcr .* \(odd\+0x2\)"):
        profiler.feed(np.array([0, 2, 6], np.uint64) + np.uint64(elf.symbol("odd").address))


@pytest.mark.parametrize(
    ("line", "message"), [("btac = 4", "has btac, which"), ("store_buffer = 0", "from 1 to 16")]
)
def test_a_boards_timing_table_is_checked(path, tmp_path, line, message):
    file = tmp_path / "board.toml"
    file.write_text(f'version = 1\nname = "x"\nbase = "{BOARD.name}"\n[timing]\n{line}')
    with pytest.raises(TinysecError, match=message):
        Profiler(Elf.load(path), ["spin"], memory_map.zero_wait(load_board(file)))
