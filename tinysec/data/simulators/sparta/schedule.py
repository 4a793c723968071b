"""Which slots are attacked, and how."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from tinysec.data.simulators.sparta import commands, telemetry, waveforms

CLASSES = ("Benign", "Jam", "FakeNR", "Payload", "RogueGS", "CmdInject")
PASS_SLOTS = 50

# Shuffled, and split between two passes. At five slots an attack, 60% are left benign.
_ATTACKS = ("Jam", "Jam", "FakeNR", "FakeNR", "CmdInject", "CmdInject", "Payload", "RogueGS")
_SPELL_SLOTS = (3, 7)
_TACTICS = {
    "Jam": waveforms.JAMMERS,
    "CmdInject": commands.INJECTIONS,
    "Payload": telemetry.TAMPERINGS,
}


class Spell(NamedTuple):
    """What stays the same over the consecutive slots of one attack."""

    label: str = "Benign"
    tactic: str = ""
    strength: float = 0.0  # of payload tampering


def spells(seed: int, first_pass: int) -> Iterator[Spell]:
    """One entry a slot, without end."""
    for number in count(first_pass):
        rng = np.random.default_rng([seed, number // 2])
        labels = rng.permutation(_ATTACKS).reshape(2, -1)[number % 2]
        rng = rng.spawn(2)[number % 2]
        runs = [
            [Spell(str(label), str(rng.choice(_TACTICS.get(label, ("",)))), rng.uniform(-1, 1))]
            * int(rng.integers(*_SPELL_SLOTS, endpoint=True))
            for label in labels
        ]
        runs += [[Spell()]] * (PASS_SLOTS - sum(map(len, runs)))
        slots = [spell for index in rng.permutation(len(runs)) for spell in runs[index]]
        # Rotated, or the first and last slots would be benign more often than the rest.
        turn = rng.integers(PASS_SLOTS)
        yield from slots[turn:] + slots[:turn]
