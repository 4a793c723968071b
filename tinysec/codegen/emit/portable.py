"""C without its tuned kernels, as the preprocessor leaves it where TINYSEC_PORTABLE is defined."""

import re

_TUNED = re.compile(r"TINYSEC_(DSP|FPU)( && .*)?")
_DIRECTIVE = re.compile(r"#(if\w*|elif|else|endif)\b ?(.*)")


def without_assembly(source: str) -> str:
    kept: list[str] = []
    # For each open conditional: whether this branch is dropped, and whether its #if was kept.
    dropped: list[bool] = []
    opened: list[bool] = []
    for line in source.splitlines(keepends=True):
        word, condition = match.groups() if (match := _DIRECTIVE.match(line)) else ("", "")
        if word.startswith("if"):
            dropped.append(False)
            opened.append(False)
        is_shown = True
        if word == "endif":
            dropped.pop()
            is_shown = opened.pop()
        elif word:
            dropped[-1] = bool(_TUNED.fullmatch(condition))
            if not opened[-1]:
                is_shown, line = word != "else", line.replace("#elif", "#if")
                opened[-1] = is_shown and not dropped[-1]
        if is_shown and not any(dropped):
            kept.append(line)
    return re.sub(r"\n{3,}", "\n\n", "".join(kept))
