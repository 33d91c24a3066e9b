"""The report: one HTML file with no script and no link to anything outside it."""

import logging
from pathlib import Path

from ucpof.errors import InputError
from ucpof.evaluation import Answers
from ucpof.figures import figures
from ucpof.fitted import Fitted
from ucpof.report import wording
from ucpof.storage import write_atomically

_GENERATOR = b'<meta name="generator" content="ucpof">'
_TEXT_CHARACTERS = 400


def write_report(path: Path, title: str, answers: Answers, fitted: Fitted) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # It announces building its font cache.
    from ucpof.report.charts import draw_charts

    found = figures(answers)
    environment = Environment(
        loader=PackageLoader("ucpof.report", ""), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {"percent": wording.percent, "start": _start}
    page = environment.get_template("page.html").render(
        title=title,
        fitted=fitted,
        figures=found,
        stages=wording.stages(found),
        facts=wording.facts(found),
        by_label=wording.by_label(found),
        charts=draw_charts(answers, found, fitted),
        mistakes=[answers.rows[at] for at in answers.confident_mistakes()],
    )
    try:
        write_atomically(path, page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError:
        return False
    return not start or _GENERATOR in start


def _start(text: str) -> str:
    return text if len(text) <= _TEXT_CHARACTERS else text[:_TEXT_CHARACTERS] + "…"
