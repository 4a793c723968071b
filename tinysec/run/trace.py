"""The record of a run, as both emulators give it.

A trace is a stream of events, in chunks that may be cut anywhere. Each executed instruction, even
one whose condition fails, gives its address. Each data access that it makes follows, as
``address | ACCESS``.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

ACCESS = 1 << 32

Chunk = NDArray[np.uint64]
Listener = Callable[[Chunk], None]
