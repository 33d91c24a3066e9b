"""How large a table's parts may be. The number of rows has no limit."""

from ucpof.errors import InputError

MAX_ROW_CHARACTERS = 10_000_000
MAX_COLUMNS = 10_000
MAX_NESTING = 100
MAX_UNPACKED_BYTES = 256 * 2**20
MAX_UNPACKED_RATIO = 200


def row_too_long(location: str) -> InputError:
    return InputError(
        f"{location}: the row is longer than the limit of {MAX_ROW_CHARACTERS:,} characters. Shorten it."
    )


def check_columns(count: int, location: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{location}: there are more columns than the limit of {MAX_COLUMNS:,}.")


def check_unpacked(unpacked: int, packed: int, name: str) -> None:
    """Real tables shrink five to fifty times. Far more is a mistake, or made to exhaust a reader."""
    if unpacked > max(MAX_UNPACKED_BYTES, MAX_UNPACKED_RATIO * packed):
        raise InputError(
            f"{name} unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB and {MAX_UNPACKED_RATIO} times "
            "its size, which is the limit. If it is a real table, save it as plain CSV or JSON Lines."
        )
