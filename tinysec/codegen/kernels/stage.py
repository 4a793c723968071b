"""What a feature stage adds to the code of a stream."""

from dataclasses import dataclass

from tinysec.codegen.kernels.code import Constant


@dataclass(frozen=True)
class Stage:
    """``source`` defines ``static void NAME(NAME_t *state, const float *in, float *out)``."""

    state: str  # the members of NAME_t, which a new stream sets to zero
    source: str
    width: int  # of ``out``
    constants: tuple[Constant, ...] = ()
    state_bytes: int = 64  # an estimate from above
    code_bytes: int = 2048  # likewise
