"""The package's one exception."""


class RetrievalError(Exception):
    """A model cannot be found or loaded, or vectors or an index file cannot be used."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in ours."""
    return next((line for line in str(error).splitlines() if line.strip()), type(error).__name__)
