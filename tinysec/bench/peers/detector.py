"""The detector's peer: the published rule, written as its equations read."""

from tinysec.bench.peers.peer import UNROLLED, Peer, PeerCode, Task, render
from tinysec.estimators.detector_methods import DEFAULT_ALPHA, DEFAULT_WINDOW
from tinysec.ir.detector import Decibels, MovingThreshold, Streaming
from tinysec.ir.detector_loops import ALPHA_BITS


def _plain_float(task: Task) -> PeerCode:
    decibels, rule = task.model.graph.one(Decibels), task.model.graph.one(Streaming)
    window, alpha, beta = DEFAULT_WINDOW, DEFAULT_ALPHA, None
    if isinstance(rule, MovingThreshold):
        window, alpha = rule.window, (rule.alpha_squared / 2**ALPHA_BITS) ** 0.5
        beta = None if rule.beta is None else rule.beta / 2**decibels.fraction_bits
    return PeerCode(
        source=render("detector.c.j2", window=window, alpha=alpha, beta=beta),
        types=render("detector.h.j2", window=window),
    )


# gcc keeps each sum as one chain of dependent additions unless it is told to split them.
_SPLIT_SUMS = f"{UNROLLED} --param=tree-reassoc-width=4"
_SETTINGS = (UNROLLED, _SPLIT_SUMS, f"{_SPLIT_SUMS} -ffp-contract=off")
PEERS = (Peer("published rule, float", _plain_float, _SETTINGS),)
