"""The exception tree. Every message names what was wrong, where, and what to do next."""


class UcpofError(Exception):
    """Base of every error that ucpof raises on purpose."""


class ConfigError(UcpofError, ValueError):
    """A setting is unknown, out of range or at odds with another."""


class InputError(UcpofError, ValueError):
    """A text, a label or a file cannot be used."""


class FolderError(UcpofError):
    """A saved classifier is missing, damaged, from a newer release, or cannot be written."""


class SetupError(UcpofError, ImportError):
    """The Python environment lacks a package, or hides one behind a file of the same name."""


class BackendError(UcpofError):
    """The model or embedder cannot be loaded or reached, so other texts would fail too."""


class ServerDownError(BackendError):
    """The model's server kept failing for as long as a call may retry."""


class CallLimitError(BackendError):
    """A fit or a job has made all the calls that it may."""


class ScoringError(UcpofError):
    """The model failed on this text. Other texts may still work."""


class UnexpectedError(ScoringError):
    """One text set off an error that is none of ucpof's own, and is this one's cause."""


class OverloadedError(UcpofError):
    """More calls are waiting than `serving.max_pending` allows. Try again later."""


class DeadlineError(UcpofError, TimeoutError):
    """A call did not finish within its `timeout`."""
