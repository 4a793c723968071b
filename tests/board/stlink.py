"""An ST-LINK with an STM32H743 behind it, to stand under pyOCD's own probe, target and loader."""

from collections import defaultdict
from types import SimpleNamespace

from pyocd.core import exceptions
from pyocd.probe.stlink.stlink import STLink
from pyocd.target.builtin.target_STM32H743xx import FLASH_ALGO

FLASH, FLASH_BYTES, SECTOR = 0x0800_0000, 2 << 20, 128 << 10
WORD = 32
IDCODE, FLASH_SIZE = 0x5C00_1000, 0x1FF1_E880
OPTION_BYTES, WRITE_PROTECTION = 0x5200_201C, 0x5200_2038
FLASH_CONTROLLER = range(0x5200_2000, 0x5200_2200)
AIRCR, DHCSR, DCRSR, DCRDR, DEMCR = 0xE000_ED0C, 0xE000_EDF0, 0xE000_EDF4, 0xE000_EDF8, 0xE000_EDFC
ROM_TABLE, SYSTEM_CONTROL = 0xE00F_F000, 0xE000_E000
OLD = 0x5A  # what flash holds at first


class Chip:
    """Memory, the debug registers, and what the flash algorithm's routines do."""

    def __init__(self):
        self.flash = bytearray([OLD]) * FLASH_BYTES
        self.erased, self.controller_writes = [], []
        self.stuck_bit_at = self.unplug_after = None
        self.programmed, self.torn = set(), set()  # offsets of words; a torn one fails its ECC
        self.answers = True
        self.halted = self.was_reset = False
        self.registers = defaultdict(int)
        self.words = defaultdict(int)
        self.words |= {
            IDCODE: 0x2003_6450,
            FLASH_SIZE: 2048,
            OPTION_BYTES: 0x03C6_AAF0,
            WRITE_PROTECTION: 0xFF,
            WRITE_PROTECTION + 0x100: 0xFF,
            0xE000_ED00: 0x411F_C271,  # CPUID
            ROM_TABLE: (SYSTEM_CONTROL - ROM_TABLE) % 2**32 | 3,
        }
        self._identify(ROM_TABLE, 0xB105_100D, 0x4_000B_B4C7)
        self._identify(SYSTEM_CONTROL, 0xB105_E00D, 0x4_000B_B00C)

    def _identify(self, base, component, peripheral):
        for i in range(4):
            self.words[base + 0xFF0 + 4 * i] = component >> 8 * i & 0xFF
            self.words[base + 0xFE0 + 4 * i] = peripheral >> 8 * i & 0xFF
        self.words[base + 0xFD0] = peripheral >> 32

    def reset(self):
        self.halted, self.was_reset = bool(self.words[DEMCR] & 1), True
        self.registers[16] = 1 << 24

    def read(self, address):
        if 0 <= address - FLASH < FLASH_BYTES:
            return int.from_bytes(self.flash[address - FLASH :][:4], "little")
        if address == DHCSR:
            status = 1 << 16 | self.halted * (1 << 17 | 2) | self.was_reset << 25
            self.was_reset = False
            return status | self.words[DHCSR] & 1
        if self.words[address] is None:
            raise exceptions.TransferFaultError(fault_address=address)
        return self.words[address]

    def write(self, address, value):
        self.words[address] = value
        if address in FLASH_CONTROLLER:
            self.controller_writes.append(address)
        elif address == AIRCR and value & 5:
            self.reset()
        elif address == DCRSR and value >> 16 & 1:
            self.registers[value & 0x7F] = self.words[DCRDR]
        elif address == DCRSR:
            self.words[DCRDR] = self.registers[value & 0x7F]
        elif address == DHCSR:
            self.halted = bool(value & 2) or (self.halted and self._run())

    def _run(self):
        """Returns whether the core stops again, as it does at the end of each routine."""
        called = [
            k for k, v in FLASH_ALGO.items() if k[:3] == "pc_" and v == self.registers[15] | 1
        ]
        start, size, buffer = self.registers[0] - FLASH, self.registers[1], self.registers[2]
        if called == ["pc_erase_sector"]:
            self._erase(start)
            self._erase(start + SECTOR)  # the routine's loop ends with <=, where < was meant
        elif called == ["pc_eraseAll"]:
            self.erased.append("all")
        elif called == ["pc_program_page"]:
            assert self.flash[start : start + size] == b"\xff" * size, "programmed without an erase"
            assert start % WORD == size % WORD == 0
            targets = set(range(start, start + size, WORD))
            assert not targets & self.programmed, "a word was programmed twice"
            self.programmed |= targets
            words = (self.words[buffer + i].to_bytes(4, "little") for i in range(0, size, 4))
            self.flash[start : start + size] = b"".join(words)
            if self.stuck_bit_at in range(start, start + size):
                self.flash[self.stuck_bit_at] ^= 1
            if self.unplug_after in range(start, start + size):
                self.answers = False
        self.registers[0] = self.registers[15] = 0
        return bool(called)

    def _erase(self, offset):
        """Past the first bank, the routine subtracts 8 from a 4-bit number, and 3 bits count."""
        bank, number = int(offset >= FLASH_BYTES // 2), offset // SECTOR % 8
        if self.words[WRITE_PROTECTION + 0x100 * bank] >> number & 1:  # it ignores the error
            sector = 8 * bank + number
            self.erased.append(sector)
            self.flash[sector * SECTOR : (sector + 1) * SECTOR] = b"\xff" * SECTOR
            self.torn = {word for word in self.torn if word // SECTOR != sector}
            self.programmed = {word for word in self.programmed if word // SECTOR != sector}


class FakeLink:
    """What pyocd.probe.stlink.stlink.STLink does over USB."""

    Protocol, DP_PORT = STLink.Protocol, STLink.DP_PORT
    vendor_name, product_name, supports_banked_dp = "STMicroelectronics", "STLINK-V3", True

    def __init__(self, device):
        self.serial_number, self._board_id = device.serial_number, device.board_id
        self._chip, self._address, self._control = device.chip, 0, 0
        self.protocol = None

    def __getattr__(self, name):
        if name not in ("open", "close", "open_ap", "set_prescaler", "set_swd_frequency"):
            raise AttributeError(name)
        return lambda *_: None

    @property
    def chip(self):
        if not self._chip.answers:
            raise exceptions.ProbeError("STLink error (9): Get IDCODE error")
        return self._chip

    def get_board_id(self):
        return self._board_id

    def enter_debug(self, protocol):
        self.protocol = self.chip and protocol

    def enter_idle(self):
        self.protocol = None

    def drive_nreset(self, asserted):
        if not asserted:
            self._chip.reset()

    def read_dap_register(self, port, address):
        if port == self.DP_PORT:  # the ID, and acknowledgements of the power requests
            return {0: 0x6BA0_2477, 4: self._control | (self._control & 0x5000_0000) << 1}.get(
                address, 0
            )
        if (port, address) == (0, 0x0C):
            return self.chip.read(self._address)
        return {0xFC: 0x8477_0001, 0xF8: ROM_TABLE | 3, 0: 0x42}.get(address, 0) if port == 0 else 0

    def write_dap_register(self, port, address, value):
        if (port, address) == (self.DP_PORT, 4):
            self._control = value
        elif (port, address) == (0, 4):
            self._address = value
        elif (port, address) == (0, 0x0C):
            self.chip.write(self._address, value)

    def read_mem32(self, address, size, *_):
        chip = self.chip
        if 0 <= address - FLASH < FLASH_BYTES:
            if any(address - WORD < FLASH + word < address + size for word in chip.torn):
                raise exceptions.TransferFaultError(fault_address=address)
            return list(chip.flash[address - FLASH : address - FLASH + size])
        words = (chip.read(address + i) for i in range(0, size, 4))
        return [byte for word in words for byte in word.to_bytes(4, "little")]

    read_mem8 = read_mem32

    def write_mem32(self, address, data, *_):
        chip = self.chip
        for i in range(0, len(data), 4):
            chip.write(address + i, int.from_bytes(data[i : i + 4], "little"))


def device(serial_number="0034003A", board_id="0836"):
    return SimpleNamespace(serial_number=serial_number, board_id=board_id, chip=Chip())
