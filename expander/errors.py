"""Errors that the user can act on. The CLI prints them as one line, without a traceback."""


class ExpanderError(Exception):
    """Base class. The message states the cause and, if there is one, the fix."""


class ModelError(ExpanderError):
    """A model is corrupt, or has a format version that this release cannot read."""


class NoModelError(ModelError):
    """No model has been built for the index."""


class UnknownWordError(ExpanderError):
    """The model has no data for the requested word."""
