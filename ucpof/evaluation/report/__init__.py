"""The report: one HTML file with no script and no link to anything outside it."""

import logging
import os
from pathlib import Path

from ucpof.errors import InputError
from ucpof.evaluation.metrics import compute_metrics
from ucpof.evaluation.report import wording
from ucpof.evaluation.report.wording import percent
from ucpof.evaluation.results import Results
from ucpof.state.fitted import Fitted
from ucpof.system.files import check_result_path, write_atomically


def write_report(path: Path, title: str, answers: Results, fitted: Fitted) -> None:
    from ucpof.evaluation.report.charts import draw_charts  # matplotlib is slow to import.

    found = compute_metrics(answers)
    write_page(
        path,
        "report.html",
        title=title,
        fitted=fitted,
        metrics=found,
        stages=wording.stages(found),
        facts=wording.facts(found),
        by_label=wording.by_label(found),
        charts=draw_charts(answers, found, fitted),
        mistakes=[answers.rows[at] for at in answers.confident_mistakes()],
    )


logger = logging.getLogger(__name__)

_GENERATOR = b'<meta name="generator" content="ucpof">'
_TEXT_CHARACTERS = 400


def check_report_path(path: str | os.PathLike[str]) -> Path:
    """An earlier report is replaced, with a notice. No other file is."""
    out = check_result_path(path, ".html", overwrite=True)
    if out.exists():
        if not _is_report(out):
            raise InputError(f"{out} exists and is not a ucpof report. Choose another name.")
        logger.warning("The report %s will be replaced.", out)
    return out


def write_page(path: Path, template: str, **values: object) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    loader = PackageLoader("ucpof.evaluation.report", "templates")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"percent": percent, "start": _start}
    try:
        write_atomically(path, environment.get_template(template).render(values).encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError:
        return False
    return not start or _GENERATOR in start


def _start(text: str) -> str:
    return text if len(text) <= _TEXT_CHARACTERS else text[:_TEXT_CHARACTERS] + "…"
