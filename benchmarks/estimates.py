"""Figures with 95% intervals, and Markdown tables of them."""

import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from ucpof.scoring.arrays import Floats, Ints

_RESAMPLES = 1000

# The figure itself, and then its value on each resample of the rows. All figures of one set share their
# resamples, so a difference of two is paired.
Estimate = Floats


def estimate(name: str, rows: int, statistic: Callable[[Ints], float | None]) -> Estimate:
    draws = np.random.default_rng(zlib.crc32(name.encode())).integers(rows, size=(_RESAMPLES, rows))
    return np.array([statistic(each) for each in (np.arange(rows), *draws)], np.float64)


def mean(name: str, values: Sequence[float]) -> Estimate:
    array = np.array(values, np.float64)
    return estimate(name, len(array), lambda rows: array[rows].mean())


def margin(value: Estimate) -> float:
    """Half the width of the interval."""
    low, high = np.nanquantile(value[1:], [0.025, 0.975])
    return (high - low) / 2


def written(value: Estimate, scale: float = 100, digits: int = 1) -> str:
    return f"{value[0] * scale:.{digits}f} ± {margin(value) * scale:.{digits}f}"


def markdown(title: str, header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([title, "", lines[0], "|---" * len(header) + "|", *lines[1:]])


def by_set(
    title: str,
    sets: Iterable[str],
    rows: Mapping[str, Sequence[Estimate]],
    scale: float = 100,
    digits: int = 1,
) -> str:
    """A column a set, and one for their mean."""
    cells = [
        [name, *(written(each, scale, digits) for each in (*row, np.mean(row, axis=0)))]
        for name, row in rows.items()
    ]
    return markdown(title, ["", *sets, "mean"], cells)


def with_differences(
    rows: dict[str, list[Estimate]], pairs: Iterable[tuple[str, str]]
) -> dict[str, list[Estimate]]:
    return rows | {f"{one} − {other}": list(np.subtract(rows[one], rows[other])) for one, other in pairs}
