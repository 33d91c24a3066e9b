"""Trends in words, for the terminal and for the report."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from ucpof.evaluation.report import write_page
from ucpof.evaluation.report.wording import counted
from ucpof.training.fitted import Fitted

if TYPE_CHECKING:
    from ucpof.traffic.trends import Count, Trends

_SHOWN = 5
_REASONS = {"fits_no_label": "fits no label"}


def summary(found: "Trends") -> str:
    lines = [period(found) + "."]
    for heading, counts in (("labels", found.labels), ("groups", found.groups)):
        lines += _lines(f"Top {heading}", counts[:_SHOWN], found)
    lines += _lines("Changed beyond chance", [each for each in found.labels if each.change], found)
    lines += _lines("Abstained", found.abstentions, found)
    if found.themes:
        lines.append("Themes among the texts that abstained or lie far from the examples:")
        lines += [
            f"  {each.name}: {each.texts:,}, such as {each.samples[0]!r}" for each in found.themes[:_SHOWN]
        ]
    return "\n".join([*lines, drift(found)])


def period(found: "Trends") -> str:
    texts = counted(found.texts, "text")
    if not (found.first_day and found.last_day):
        return texts
    undated = f", {found.undated:,} of them without a date" * bool(found.undated)
    return f"{texts} from {_day(found.first_day)} to {_day(found.last_day)}{undated}"


def drift(found: "Trends") -> str:
    if found.drifted is None:
        return "Drift was not tested. That takes the classifier, with 20 texts in its fit and 20 other ones."
    if found.drifted:
        return (
            "The traffic has drifted: more texts are unlike those of the fit than chance explains "
            f"(p = {found.drift_p_value:.3f}). Look at the themes, then label new texts and refit."
        )
    return f"The traffic has not drifted from the fit beyond chance (p = {found.drift_p_value:.3f})."


def write_report(path: Path, found: "Trends", fitted: Fitted | None) -> None:
    words = {"period": period(found), "drift": drift(found), "day": _day, "reasons": _REASONS}
    write_page(path, "trends.html", title="Trends", trends=found, fitted=fitted, **words)


def _lines(heading: str, counts: Sequence["Count"], found: "Trends") -> list[str]:
    def line(each: "Count") -> str:
        *before, now = each.by_week[-2:] or [each.texts]
        name = " ".join(each.name.split())
        return f"  {name}: {now:,}" + "".join(f" (was {count:,})" for count in before)

    return [f"{heading}{' in the last 7 days' * bool(found.weeks)}:", *map(line, counts)] if counts else []


def _day(day: date) -> str:
    return f"{day.day} {day:%b %Y}"
