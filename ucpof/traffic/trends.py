"""What a classifier's answers say of the traffic: its labels by week, new themes, and drift."""

import asyncio
import os
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import date, timedelta
from typing import Any, Literal, Self

import numpy as np
from scipy.stats import binom, hypergeom

from ucpof.classifier import Classifier
from ucpof.config import Config
from ucpof.data.labels import NO_LABEL, LabelFinder
from ucpof.evaluation.report import check_report_path
from ucpof.labelling.clusters import find_clusters
from ucpof.scoring.arrays import Bools
from ucpof.system.progress import Progress, quiet
from ucpof.system.threads import fork_unsafe
from ucpof.tables import TableOptions, open_table
from ucpof.tables.dates import DateOrder
from ucpof.tables.options import Notify, ignore
from ucpof.traffic.answers import Answer, read_answers
from ucpof.traffic.discovery import check_comparable
from ucpof.traffic.novelty import MIN_TEXTS, drift_p_value, novelty
from ucpof.traffic.survey import Known, Survey, Surveyor

MAX_WEEKS, MAX_TEXTS = 12, 5000
# The chance of a false alarm: for drift, and for any one change in a table.
DRIFT_LEVEL, CHANGE_LEVEL = 0.01, 0.05
_THEMES, _MAX_CLUSTERS, _TEXTS_EACH, _MIN_THEME = 20, 60, 7, 3
_FOUND_OUT = TableOptions()


@dataclass(frozen=True)
class Count:
    """How many texts have a label, a group or a reason to abstain. `by_week` is the oldest first.

    `change` is set where the last week differs from the one before by more than chance.
    """

    name: str
    texts: int
    by_week: tuple[int, ...]
    change: Literal["up", "down"] | None = None


@dataclass(frozen=True)
class Theme:
    """Like texts that abstained or lie far from the examples. `answered` is their commonest best guess."""

    name: str
    key_phrases: tuple[str, ...]
    texts: int
    by_week: tuple[int, ...]
    abstained: int
    answered: str
    samples: tuple[str, ...]


@dataclass(frozen=True)
class Trends:
    """`weeks` has the first day of each, and the last one ends on `last_day`. `labels` and `groups` count
    accepted answers. `themes` and drift rest on the newest `examined` texts.

    `drifted` is None where there is no classifier, or too little to compare.
    """

    texts: int
    unanswered: int
    undated: int
    first_day: date | None
    last_day: date | None
    weeks: tuple[date, ...]
    texts_by_week: tuple[int, ...]
    labels: tuple[Count, ...]
    groups: tuple[Count, ...]
    abstentions: tuple[Count, ...]
    examined: int
    themes: tuple[Theme, ...]
    drifted: bool | None
    drift_p_value: float | None

    @property
    def summary(self) -> str:
        from ucpof.traffic.wording import summary

        return summary(self)

    def to_dict(self) -> dict[str, Any]:
        """The same fields as plain JSON values."""
        return dict(_plain(asdict(self)))


async def trends(
    answers: str | os.PathLike[str],
    classifier: Classifier | None = None,
    *,
    date_column: str | None = None,
    date_order: DateOrder | None = None,
    report: str | os.PathLike[str] | None = None,
    config: Config | None = None,
    options: TableOptions = _FOUND_OUT,
    progress: Progress | None = None,
    notify: Notify = ignore,
) -> Trends:
    """Sums up a job's output or the service's log. `report` names an HTML file to write.

    Drift, and themes among accepted answers, need the `classifier`. Without one, `config` has the embedder.
    """
    if fitted := classifier.fitted if classifier else None:
        check_comparable(fitted)
    path, progress = None if report is None else check_report_path(report), progress or quiet
    config = fitted.config if fitted else config or Config.load("fast")
    options = (
        classifier.table_options(options, notify) if classifier else replace(options, form=config.text.form())
    )

    def read() -> tuple[list[Answer], int]:
        with open_table(answers, options, notify) as table:
            finder = LabelFinder(fitted.labels if fitted else ())
            return read_answers(table, options, date_column, date_order, finder, notify)

    rows, unanswered = await asyncio.to_thread(read)
    weeks = await asyncio.to_thread(_Weeks.of, rows)
    newest = await asyncio.to_thread(weeks.newest, rows)
    themes, p_value = list[Theme](), None
    if looked_at := [row for row in newest if fitted or _is_open(row)]:
        with fork_unsafe():
            texts = [row.text for row in newest]
            surveyor = await (
                Surveyor.for_classifier(fitted) if fitted else Surveyor.for_texts(texts, config)
            )
        survey = await surveyor.survey([row.text for row in looked_at], progress)
        known = await surveyor.known(fitted, progress) if fitted else None
        themes = await asyncio.to_thread(_themes, surveyor, survey, known, looked_at, weeks)
        recent = np.array([weeks.age(row) == 0 for row in looked_at])
        p_value = await asyncio.to_thread(_drift, survey, known, recent) if known else None
    found = await asyncio.to_thread(
        lambda: Trends(
            len(rows),
            unanswered,
            sum(row.day is None for row in rows),
            weeks.first,
            weeks.last,
            weeks.starts,
            totals := weeks.tally(rows),
            weeks.counts(((name, row) for row in rows if not row.abstention for name in row.labels), totals),
            weeks.counts(((row.group, row) for row in rows if row.group and not row.abstention), totals),
            weeks.counts(((row.abstention, row) for row in rows if row.abstention), totals),
            len(newest),
            tuple(themes),
            None if p_value is None else p_value <= DRIFT_LEVEL,
            p_value,
        )
    )
    if path:
        from ucpof.traffic.wording import write_report

        await asyncio.to_thread(write_report, path, found, fitted)
    return found


@dataclass(frozen=True)
class _Weeks:
    """Seven days each, counted back from the `last` day, so that the newest week is a whole one."""

    first: date | None
    last: date | None
    starts: tuple[date, ...]

    @classmethod
    def of(cls, rows: Sequence[Answer]) -> Self:
        if not (days := {row.day for row in rows if row.day}):
            return cls(None, None, ())
        first, last = min(days), max(days)
        ages = range(min(MAX_WEEKS, 1 + (last - first).days // 7))
        return cls(first, last, tuple(last - timedelta(7 * age + 6) for age in reversed(ages)))

    def age(self, row: Answer) -> float:
        return (self.last - row.day).days // 7 if self.last and row.day else np.inf

    def tally(self, rows: Iterable[Answer]) -> tuple[int, ...]:
        ages = Counter(map(self.age, rows))
        return tuple(ages[age] for age in reversed(range(len(self.starts))))

    def newest(self, rows: Sequence[Answer]) -> list[Answer]:
        """The rows of the newest weeks, and a random part of the week in which the limit is reached."""
        texts, taken = set[str](), list[Answer]()
        for row in sorted(random.Random(0).sample(rows, len(rows)), key=self.age):
            texts.add(row.text)
            if len(texts) > MAX_TEXTS:
                break
            taken.append(row)
        return taken

    def counts(self, named: Iterable[tuple[str, Answer]], totals: Sequence[int]) -> tuple[Count, ...]:
        """The most in the last week first."""
        rows = defaultdict[str, list[Answer]](list)
        for name, row in named:
            rows[name].append(row)
        found = [
            Count(
                name, len(own), weekly := self.tally(own), _change(weekly, totals, CHANGE_LEVEL / len(rows))
            )
            for name, own in sorted(rows.items())
        ]
        return tuple(sorted(found, key=lambda each: (each.by_week[-1:], each.texts), reverse=True))


def _change(counts: Sequence[int], totals: Sequence[int], level: float) -> Literal["up", "down"] | None:
    """Both the count and the share must move, or a busy week or one label's surge would flag all labels."""
    if len(counts) < 2:
        return None
    both = sum(counts[-2:])
    chances = binom(both, 0.5), hypergeom(sum(totals[-2:]), both, totals[-1])
    if all(each.sf(counts[-1] - 1) <= level / 2 for each in chances):
        return "up"
    return "down" if all(each.cdf(counts[-1]) <= level / 2 for each in chances) else None


def _is_open(row: Answer) -> bool:
    return bool(row.abstention) or row.labels == (NO_LABEL,)


def _themes(
    surveyor: Surveyor, survey: Survey, known: Known | None, rows: Sequence[Answer], weeks: _Weeks
) -> list[Theme]:
    """The first have the most texts, and lie farthest from the examples."""
    far = np.maximum(novelty(survey.vectors, known.examples), 0) if known else np.zeros(len(survey.texts))
    chosen = np.flatnonzero(
        ((far > 1) | _any(survey, np.array(list(map(_is_open, rows))))) & ~survey.set_aside
    )
    if not len(chosen):
        return []
    read, texts = ([each[at] for at in chosen.tolist()] for each in (survey.read, survey.texts))
    clusters = find_clusters(survey.vectors[chosen], read, min(_MAX_CLUSTERS, 1 + len(chosen) // _TEXTS_EACH))
    weights = ((far + 0.01) * np.sqrt(survey.copies))[chosen]
    found = []
    for each in sorted(clusters, key=lambda each: -weights[each.rows].sum()):
        own = [rows[at] for at in np.flatnonzero(np.isin(survey.of_row, chosen[each.rows])).tolist()]
        [(answered, _)] = Counter(label for row in own for label in row.labels).most_common(1)
        abstained, samples = sum(bool(row.abstention) for row in own), surveyor.typical(each, texts)
        found.append(Theme(each.name, each.phrases, len(own), weeks.tally(own), abstained, answered, samples))
    return [each for each in found if each.texts >= _MIN_THEME][:_THEMES]


def _drift(survey: Survey, known: Known, recent: Bools) -> float | None:
    """The last week is also tested alone, as a quiet past would hide it. Two tests double the p-value."""
    new = ~np.isin(survey.keys, known.survey.keys) & ~survey.set_aside
    last_week = new & _any(survey, recent)
    parts = [each for each in (new, last_week)[: 1 + (last_week != new).any()] if each.sum() >= MIN_TEXTS]
    if not parts or len(known.members) < MIN_TEXTS:
        return None
    found = (drift_p_value(survey.vectors[each], known.survey.vectors, known.members) for each in parts)
    return min(1.0, len(parts) * min(found))


def _any(survey: Survey, rows: Bools) -> Bools:
    """For each text, whether any of its rows is among these."""
    return np.isin(np.arange(len(survey.texts)), survey.of_row[rows])


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, date) else value
