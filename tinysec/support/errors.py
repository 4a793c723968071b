"""The errors that users see."""

from collections.abc import Sequence


class TinysecError(Exception):
    """A refusal or failure. Its message names the cause and the remedy."""


def listed(items: Sequence[str], most: int = 8) -> str:
    """For a message, which should stay short however many there are."""
    more = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + more
