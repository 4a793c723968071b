"""The other tools that turn the same model into C, each at its best settings."""

from importlib import import_module

from tinysec.bench.peers.peer import Peer
from tinysec.ir.types import Format

_MODULES = {
    Format.FLOAT: ("cmsis", "converters", "plain"),
    Format.READINGS: ("detector",),
    Format.IQ: ("stream",),
}


def peers_for(takes: Format) -> list[Peer]:
    return [peer for name in _MODULES[takes] for peer in import_module(f"{__name__}.{name}").PEERS]
