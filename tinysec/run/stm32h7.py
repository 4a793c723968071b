"""Which boards the firmware can start, and the settings of its clock tree."""

from dataclasses import astuple, replace

from tinysec.support.errors import TinysecError
from tinysec.targets.boards import Board, OperatingPoint, load_board
from tinysec.targets.schema import require

INTERNAL_HZ = 64_000_000
_UARTS = ("USART1", "USART2", "USART3", "UART4", "UART5", "USART6", "UART7", "UART8")
# By voltage scale: the greatest core clock, and the greatest bus clock at 0, 1, ... wait states.
_SCALE_LIMITS_MHZ = {0: (480, (70, 140, 210, 225, 240)), 1: (400, (70, 140, 210, 225))}


def pll_for(source_hz: int, core_hz: int) -> tuple[int, int, int]:
    """The PLL's divider, input range and multiplier, for an output that is then halved."""
    for divider in sorted(range(1, 64), key=lambda divider: abs(source_hz / divider - 4e6)):
        step, remainder = divmod(source_hz, divider)
        if not remainder and 2e6 <= step < 16e6 and 2 * core_hz % step == 0:
            return divider, (step // 1_000_000).bit_length() - 1, 2 * core_hz // step
    raise ValueError(f"needs a core_hz that the PLL can make from {source_hz:,} Hz: {core_hz:,}")


def require_firmware(board: Board) -> Board:
    try:
        _check_chip(board)
        _check_clocks(board)
        _check_pins(board)
    except ValueError as error:
        raise TinysecError(
            f"The firmware cannot start {board.name}: it {error}. `export` and `bench` need no "
            "firmware, so link the export into your own project, or see docs/board-files.md."
        ) from error
    return board


def _check_chip(board: Board) -> None:
    chip, known = board.chip, load_board()
    require(
        (board.core, chip.device_id) == (known.core, known.chip.device_id),
        "runs only on the STM32H742, H743, H750 and H753, whose chip.device_id is 0x450",
    )
    require(chip.supply == "ldo", 'needs chip.supply = "ldo", the only supply that it sets up')
    require(chip.pyocd_target and chip.renode_platform, 'needs base = "stm32h743"')
    require(
        board.memories.keys() == known.memories.keys(),
        f"needs exactly the memories {', '.join(known.memories)}",
    )
    for name, whole in known.memories.items():
        memory = replace(board.memories[name], line_fill=None, line_interval=None)
        require(
            memory.size <= whole.size and replace(memory, size=whole.size) == whole,
            f"needs memories.{name} as on the chip: at {whole.origin:#010x}, "
            f"with 8 to {whole.size >> 10} KiB",
        )


def _check_clocks(board: Board) -> None:
    if not (oscillator := board.oscillator):
        raise ValueError("needs an oscillator")
    if oscillator.kind == "internal":
        require(oscillator.hz == INTERNAL_HZ, "needs hz = 64_000_000 for the internal oscillator")
    else:
        require(4_000_000 <= oscillator.hz <= 48_000_000, "needs an oscillator of 4 to 48 MHz")
    require(
        board.speeds and board.speeds[0].core_hz == board.clock_hz,
        f"needs [[speeds]] that start with the board's clock, {board.clock_hz:,} Hz",
    )
    for speed in board.speeds:
        _check_speed(speed)
        for source_hz in (oscillator.hz, INTERNAL_HZ):
            pll_for(source_hz, speed.core_hz)


def _check_speed(speed: OperatingPoint) -> None:
    require(speed.voltage_scale in _SCALE_LIMITS_MHZ, "needs a voltage_scale of 0 or 1")
    top, bus_limits = _SCALE_LIMITS_MHZ[speed.voltage_scale]
    require(
        100e6 <= speed.core_hz <= top * 1e6,
        f"needs core_hz from 100 to {top} MHz at voltage scale {speed.voltage_scale}",
    )
    require(
        speed.voltage_scale > 0 or speed.min_revision >= 0x2000,
        "needs min_revision 0x2003 at voltage scale 0, which revision Y lacks",
    )
    least = sum(speed.core_hz / 2 > limit * 1e6 for limit in bus_limits)
    require(least <= speed.flash_wait_states <= 7, f"needs {least} to 7 flash_wait_states")


def _check_pins(board: Board) -> None:
    serial = board.serial
    require(serial.uart in _UARTS, f"needs a serial.uart among {', '.join(_UARTS)}")
    require(serial.tx and serial.rx, "needs serial.tx and serial.rx")
    require(serial.alternate_function in range(16), "needs an alternate_function from 0 to 15")
    require(9600 <= serial.baud <= 2_000_000, "needs a baud rate from 9,600 to 2,000,000")
    pins = [pin for pin in (serial.tx, serial.rx, *astuple(board.leds)) if pin]
    require(len(set(pins)) == len(pins), "needs a different pin for each line and LED")
    require(not {"PA13", "PA14"} & set(pins), "must leave PA13 and PA14 to the debug probe")
