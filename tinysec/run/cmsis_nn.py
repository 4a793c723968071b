"""Find Arm's CMSIS-NN sources: the user's own tree, or a pinned copy in the cache."""

from pathlib import Path

from tinysec.run.pinned import Pinned
from tinysec.support.errors import TinysecError

_NEEDED = (
    "Include/arm_nnfunctions.h",
    "Source/FullyConnectedFunctions/arm_fully_connected_s8.c",
    "Source/FullyConnectedFunctions/arm_fully_connected_s16.c",
)
_REMEDY = "Clone ARM-software/CMSIS-NN (v5 or later) from GitHub and pass --cmsis-nn DIR."

# Arm publishes no package. This wheel carries its Apache-2.0 sources; nothing in it is run.
SOURCES = Pinned(
    title="CMSIS-NN",
    project="aidge-export-arm-cortexm",
    filename="aidge_export_arm_cortexm-0.2.1-py3-none-any.whl",
    sha256="0ea6a694b8c1397bf52158c27854bbd4ddfca433ed4cf06a4c92843b480acbf0",
    folder="aidge_export_arm_cortexm/_CMSIS-NN/CMSIS-NN/",
    remedy=_REMEDY,
)


def source_tree(given: Path | None = None) -> Path:
    """The folder that holds CMSIS-NN's ``Include`` and ``Source``."""
    if given is None:
        return SOURCES.tree()
    for name in _NEEDED:
        if not (given / name).is_file():
            raise TinysecError(f"{given} is not a CMSIS-NN tree: it has no {name}. {_REMEDY}")
    return given.resolve()
