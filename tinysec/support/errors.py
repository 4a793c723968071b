"""The errors that users see."""


class TinysecError(Exception):
    """A refusal or failure. Its message names the cause and the remedy."""
