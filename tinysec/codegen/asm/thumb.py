"""Thumb-2 sequences for operands that may not fit an immediate field."""

_SUFFIXES = {1: "b", 2: "h", 4: ""}
MOST_OFFSET, MOST_FLOAT_OFFSET = 4095, 1020


def constant(value: str, number: int) -> list[str]:
    low = f"movw {value}, #{number & 0xFFFF}"
    return [low, f"movt {value}, #{number >> 16}"] if number > 0xFFFF else [low]


def offset(value: str, base: str, distance: int) -> list[str]:
    """``value = base + distance``, a byte of the distance at a time above its low 12 bits."""
    verb, size = "sub" if distance < 0 else "add", abs(distance)
    upper = (part for shift in (12, 20) if (part := size & 0xFF << shift))
    low = f"{verb}w {value}, {base}, #{size & MOST_OFFSET}"
    return [low, *(f"{verb}.w {value}, {value}, #{part}" for part in upper)]


def load(value: str, base: str, index: str, width: int, stride: int = 0, sign: str = "") -> str:
    """``sign`` is "s" to extend it. Elements lie ``stride`` bytes apart, or side by side."""
    shift = (stride or width).bit_length() - 1
    scale = f", lsl #{shift}" if shift else ""
    return f"ldr{sign if width < 4 else ''}{_SUFFIXES[width]} {value}, [{base}, {index}{scale}]"


def load_at(value: str, base: str, distance: int, width: int = 4) -> list[str]:
    if distance <= MOST_OFFSET:
        return [f"ldr{_SUFFIXES[width]} {value}, [{base}, #{distance}]"]
    return [*constant(value, distance), f"ldr{_SUFFIXES[width]} {value}, [{base}, {value}]"]
