"""The image that would be flashed, on Renode."""

import random
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import tinysec
from tests.detector.streams import hostile, recording
from tinysec.bench.validate import validate
from tinysec.ir.spectral import example_rows
from tinysec.run.elf import Elf
from tinysec.run.image.firmware import build
from tinysec.run.image.model import pack_rows
from tinysec.run.link import SerialLink
from tinysec.run.protocol import END, Command, SerialFrame, Status
from tinysec.run.renode import chip_registers
from tinysec.support.errors import TinysecError
from tinysec.targets.boards import load_board
from tinysec.targets.placement import STACK_BYTES
from tinysec.timing import stack

BOARD = load_board()


@pytest.fixture
def boot(renode):
    @contextmanager
    def booted(image, board=BOARD, setup=None):
        renode.boot(bytes(image), board, setup)
        with renode.connected(board) as link:
            yield link

    return booted


@pytest.fixture(scope="module")
def detector():
    return tinysec.compile(tinysec.AdaptiveThreshold().fit(recording()), placement="board")


def lit(renode):
    leds = {
        "green": "gpioPortB.GreenLED",
        "yellow": "gpioPortE.YellowLED",
        "red": "gpioPortB.RedLED",
    }
    return {colour for colour, led in leds.items() if "True" in renode.command(f"{led} State")}


def flash_offset(firmware, symbol):
    elf = Elf.load(firmware.elf)
    address = elf.symbol(symbol).address
    section = elf.section_at(address)
    return address - section.address + section.load_address - BOARD.memories["flash"].origin


def assert_bit_exact(link, compiled, rows):
    result = validate(link, compiled.bundle, rows, compiled.expected(rows), BOARD)
    assert not len(result.wrong)
    assert result.measured is None
    return result


@pytest.mark.parametrize(
    ("estimator", "backend"),
    [
        (LogisticRegression(), "tinysec"),
        (SVC(), "tinysec"),
        (RandomForestClassifier(10, random_state=0), "tinysec"),
        (LogisticRegression(), "cmsis-nn"),
    ],
)
def test_families_are_bit_exact(boot, table, estimator, backend):
    x, y = table
    if backend == "cmsis-nn":
        from tinysec.run.cmsis_nn import source_tree

        try:
            source_tree(None)
        except TinysecError as error:
            pytest.skip(str(error))
    compiled = tinysec.compile(
        estimator.fit(x, y), x, backend=backend, min_agreement=0.98, placement="board"
    )
    rows = x[:30].copy()
    rows[3], rows[4, :] = np.inf, rows[4] * 1e6
    firmware = build(compiled.bundle, compiled.options)
    assert stack.bound(Elf.load(firmware.elf), "tinysec_self_test") < STACK_BYTES / 2
    with boot(firmware.binary) as link:
        result = assert_bit_exact(link, compiled, rows)
        fixed = link.infer(pack_rows(compiled.bundle.manifest, rows), fixed=True)
    assert (fixed.index == result.answers).all()
    assert np.mean(result.answers[5:] == estimator.predict(rows[5:].astype(float))) >= 0.96


def test_a_stream_pipeline_is_bit_exact(boot, fit):
    rows = example_rows(12)
    steps = (tinysec.Spectrogram(), tinysec.SpectralSummary(), LogisticRegression())
    compiled = tinysec.compile(
        fit(make_pipeline(*steps), rows, np.arange(12) % 2), rows, placement="board"
    )
    with boot(build(compiled.bundle, compiled.options).binary) as link:
        assert link.identity.kind == "stream"
        assert_bit_exact(link, compiled, rows[:2])


def test_a_model_across_both_flash_banks_and_a_flip_in_each_memory(boot, renode, large_mlp, table):
    firmware = build(large_mlp.bundle, large_mlp.options)
    assert len(firmware.binary) > 1 << 20
    with boot(firmware.binary) as link:
        assert lit(renode) == {"green"}
        assert_bit_exact(link, large_mlp, table[0][:3])
    homes = firmware.layout.placement.constants
    hot = [c for c in large_mlp.bundle.manifest.constants if c.heat and c.bytes > 9000]
    one_in_each = {homes[f".rodata.{constant.symbol}"]: constant.symbol for constant in hot}
    assert one_in_each.keys() == {"dtcm", "axi", "flash"}
    for symbol in one_in_each.values():
        image = bytearray(firmware.binary)
        image[flash_offset(firmware, symbol) + 777] ^= 1
        with boot(image) as link:
            assert link.self_test().self_test == 1
            assert lit(renode) == {"red"}
            with pytest.raises(TinysecError, match="failed its self-test"):
                link.infer(pack_rows(large_mlp.bundle.manifest, table[0][:1]))


@pytest.mark.parametrize(
    ("setup", "megahertz", "problems"),
    [
        (chip_registers(BOARD), 480, 0),
        (chip_registers(BOARD, revision=0x1003), 400, 0),
        ([], 64, 1),  # Renode's own platform, whose supply is never ready
    ],
)
def test_reports_the_clock_that_it_got(boot, renode, mlp_firmware, setup, megahertz, problems):
    with boot(mlp_firmware.binary, setup=setup) as link:
        identity = link.identity
        assert (identity.clock_hz, len(identity.problems)) == (megahertz * 10**6, problems)
        assert (identity.self_test, identity.build_id) == (0, mlp_firmware.build_id)
        assert lit(renode) == ({"green", "yellow"} if problems else {"green"})


def test_an_emulated_counter_is_never_called_measured(boot, mlp, mlp_firmware, table):
    counter = '"dwt: Miscellaneous.DWT @ sysbus 0xE0001000 { frequency: 100000000 }"'
    setup = [*chip_registers(BOARD), f"machine LoadPlatformDescriptionFromString {counter}"]
    with boot(mlp_firmware.binary, setup=setup) as link:
        assert link.infer(pack_rows(mlp.bundle.manifest, table[0][:2])).cycles.all()
        assert_bit_exact(link, mlp, table[0][:2])


def test_a_board_file_chooses_the_uart_oscillator_and_memories(boot, mlp, table, tmp_path):
    path = tmp_path / "other.toml"
    path.write_text(
        'version = 1\nname = "other"\nbase = "nucleo-h743zi2"\nmemories.dtcm.size = "8KiB"\n'
        'oscillator = { kind = "crystal", hz = 25_000_000 }\nleds.busy = ""\n'
        'serial = { uart = "USART1", tx = "PA9", rx = "PA10", baud = 115_200 }\n'
    )
    firmware = build(mlp.bundle, replace(mlp.options, board=str(path), dtcm=0, itcm=512))
    assert firmware.layout.placement.workspace == "axi"
    with boot(firmware.binary, firmware.board) as link:
        assert (link.identity.clock_hz, link.identity.problems) == (480_000_000, ())
        assert_bit_exact(link, mlp, table[0][:5])


def test_a_fault_is_reported(boot, renode, mlp, mlp_firmware, table):
    image = bytearray(mlp_firmware.binary)
    at = flash_offset(mlp_firmware, "tinysec_infer")
    image[at : at + 2] = b"\x00\xde"  # udf
    address = Elf.load(mlp_firmware.elf).symbol("tinysec_infer").address
    with boot(image) as link:
        with pytest.raises(TinysecError, match=f"crashed .exception [36]: pc {address:#010x}"):
            link.infer(pack_rows(mlp.bundle.manifest, table[0][:1]))
        assert lit(renode) == {"red", "yellow"}


def test_another_model_is_refused(boot, mlp_firmware, detector):
    with boot(mlp_firmware.binary) as link, pytest.raises(TinysecError, match="another model"):
        validate(link, detector.bundle, recording(), detector.expected(recording()), BOARD)


class NoisyLine:
    """Puts garbage before each request. With ``damage``, it also spoils requests and replies."""

    def __init__(self, port, damage):
        self._port, self._damage = port, damage
        self._random = random.Random(0)
        self._deaf = False
        self.spoiled = 0

    def __getattr__(self, name):
        return getattr(self._port, name)

    def write(self, frame):
        dice = self._random
        garbage = [
            dice.randbytes(dice.randrange(300)),
            frame[: dice.randrange(len(frame) - 1)],  # a cut frame
            dice.randbytes(1500).replace(END, b""),  # longer than any buffer
            bytes(dice.choices(b"\xc0\xdb\xdc\xdd\x03", k=40)) + b"\xdb",
            SerialFrame(Command.INFER, body=bytes(1600)).encode(),  # oversized, with a good CRC
            SerialFrame(dice.randrange(5, 256), body=dice.randbytes(9)).encode(),
        ]
        self._port.write(b"".join(dice.sample(garbage, 2)))
        fate = dice.choice(["flip", "deaf", None, None, None]) if self._damage else None
        self.spoiled += fate is not None
        self._deaf = fate == "deaf"
        sent = bytearray(frame)
        if fate == "flip":
            sent[dice.randrange(1, len(sent) - 1)] ^= 1 << dice.randrange(8)
        self._port.write(sent)

    def read(self, size):
        data = self._port.read(size)
        return data.replace(b"\x83", b"\x82") if self._deaf else data


def test_garbage_loses_no_frame_and_never_steps_a_detector_twice(boot, detector):
    rows = hostile(2000)[::4]
    with boot(build(detector.bundle, detector.options).binary) as clean:
        patient = SerialLink(NoisyLine(clean.port, damage=False), first_wait=30, patience=60)
        before = patient.resends
        assert_bit_exact(patient, detector, rows)
        assert patient.resends == before  # the next good frame works the first time

        line = NoisyLine(clean.port, damage=True)
        assert_bit_exact(SerialLink(line, first_wait=0.2, patience=60), detector, rows)
        assert line.spoiled >= 3
        assert clean.self_test().self_test == 0


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        (SerialFrame(Command.INFER, body=bytes(7)), Status.BAD_REQUEST),
        (SerialFrame(Command.INFER, body=bytes(8), position=5), Status.OUT_OF_STEP),
    ],
)
def test_a_request_that_cannot_be_answered_gets_no_answer(boot, detector, request_, status):
    with boot(build(detector.bundle, detector.options).binary) as link:
        link.port.timeout = 60
        link.port.write(request_.encode())
        replies = (SerialFrame.decode(link.port.read_until(END)[:-1]) for _ in range(20))
        reply = next(frame for frame in replies if frame and frame.command & 0x7F == Command.INFER)
    assert (reply.status, reply.body) == (status, b"")
