"""C identifiers from users' text: an export's name, and those of its features and classes.

The name prefixes the C symbols, and names the header and the CMake target.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from tinysec.codegen.kernels.code import c_comment
from tinysec.support.errors import TinysecError

MAX_NAME_LENGTH = 64
_COMMENT_LENGTH = 60

# Patterns of names that another file or target has, by its owner. NAME.h would hide such a header
# from the whole project, and in any letter case on Windows and macOS.
_TAKEN = {
    "a system header": r"""
        alloca assert complex ctype dirent dlfcn elf endian errno fcntl features fenv float getopt
        ieeefp intrin inttypes io iso646 libgen limits locale malloc math memory newlib picolibc
        poll pthread reent regex sched semaphore setjmp signal stdalign stdarg stdatomic stdbit
        stdbool stdckdint stdcountof stddef stdfix stdint stdio stdlib stdnoreturn string strings
        syslog termios tgmath threads time uchar unistd unwind wchar wctype windows
        arm_(acle|bf16|cde|cmse|compat|fp16|mve|mve_types|neon) intrinsics msp430 xc
    """,
    "a header of CMSIS": r"""
        arm_(math|math_types|math_memory|common_tables|const_structs)(_f16)?
        arm_nn(functions|supportfunctions|_types|_math_types|_tables) armcm\d+(plus)?
        cmsis(_(os2?|compiler|version|gcc|clang|armcc|armclang|iccarm|nvic)(_m)?)?
        core_(cm\d+(plus|p)?|armv8\w+l|sc\d+) (mpu|cachel1|pmu|pac)_armv\d+ rte_(components|device)
    """,
    "a header of a vendor's library": r"""
        (system_)?stm32[a-z0-9]+x[a-z0-9]?(_(it|nucleo|(hal|ll)(_(?!model)[a-z0-9]+)*))?
        stm32_(assert|hal_legacy) fsl_(common|clock|gpio|debug_console|device_registers) imxrt
        nrfx? nrf\d+ sam samd\d+ asf pico sdkconfig esp_(attr|err|log|system|timer) driverlib
        em_(chip|device) ff ffconf diskio fatfs lwip lwipopts tusb tusb_config usb_device usb_host
    """,
    "a header of an RTOS": r"""
        freertos freertosconfig task queue semphr timers list event_groups stream_buffer
        message_buffer croutine portable portmacro projdefs zephyr autoconf soc rtos mbed
        mbed_config rtx_(os|config) tx_(api|port|user) rtthread rtconfig ch chconf hal halconf
    """,
    "a header of Arduino": r"""
        arduino pins_arduino core_pins variant wprogram wstring wiring hardwareserial
        softwareserial wire spi eeprom sd servo wifi ethernet
    """,
    "a file that STM32CubeMX or a usual project has": r"""
        main board config pin_mux clock_config syscalls sysmem
        adc can crc dac dma eth fdcan fmc gpio i2c i2s iwdg quadspi rng rtc sai sdmmc tim usart
    """,
    "a device of Windows": r"aux con nul prn (com|lpt)[1-9]",
    "a CMake target": "all clean debug depend general help install optimized package tinysec",
}


def _owner(name: str) -> str | None:
    owners = (o for o, names in _TAKEN.items() if re.fullmatch("|".join(names.split()), name, re.I))
    return next(owners, None)


def name_from_stem(stem: str) -> str:
    plain = unicodedata.normalize("NFKD", stem).encode("ascii", "ignore").decode()
    name = re.sub(r"\W+", "_", plain).strip("_") or "model"
    if name[0].isdigit():
        name = f"model_{name}"
    return f"{name}_model" if _owner(name) else name[:MAX_NAME_LENGTH]


def check_name(name: str) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or len(name) > MAX_NAME_LENGTH:
        raise TinysecError(
            f"The name {name!r} is not a C identifier of up to {MAX_NAME_LENGTH} characters that "
            f"starts with a letter. Try {name_from_stem(name)!r}."
        )
    if owner := _owner(name):
        raise TinysecError(f"The name {name!r} clashes with {owner}. Try {name_from_stem(name)!r}.")


def enumerators(prefix: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    """For each text, a distinct identifier, and a comment if that does not spell the text.

    Texts that collide are numbered in sorted order, so that their own order changes no meaning.
    """
    plain = [re.sub("[^A-Za-z0-9]", "_", f"{prefix}_{text}").upper() for text in texts]
    identifiers, taken = list(plain), set(plain)
    numbers: defaultdict[str, count[int]] = defaultdict(lambda: count(1))
    for index in sorted(range(len(texts)), key=texts.__getitem__):
        for number in numbers[plain[index]]:
            if number == 1:
                break
            if (numbered := f"{plain[index]}_{number}") not in taken:
                identifiers[index] = numbered
                taken.add(numbered)
                break
    return [
        (name, "" if name == f"{prefix}_{text}".upper() else c_comment(text[:_COMMENT_LENGTH]))
        for name, text in zip(identifiers, texts, strict=True)
    ]
