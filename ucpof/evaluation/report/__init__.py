"""The report: one HTML file with no script and no link to anything outside it."""

import logging
import os
import re
from pathlib import Path

from markupsafe import Markup, escape

from ucpof.data.labels import Target, as_label
from ucpof.errors import InputError
from ucpof.evaluation.metrics import ResultArrays, compute_metrics
from ucpof.evaluation.report import overview, wording
from ucpof.evaluation.results import Results
from ucpof.system.files import check_result_path, write_atomically
from ucpof.system.printable import printable
from ucpof.training.fitted import Fitted

logger = logging.getLogger(__name__)

_GENERATOR = b'<meta name="generator" content="ucpof">'


def write_report(path: Path, title: str, answers: Results, fitted: Fitted) -> None:
    from ucpof.evaluation.report.charts import Charts  # matplotlib is slow to import.

    metrics, columns = compute_metrics(answers), ResultArrays.of(answers)
    write_page(
        path,
        "report.html",
        title=title,
        fitted=fitted,
        metrics=metrics,
        wording=wording,
        caveats=overview.caveats(answers, metrics),
        headlines=overview.headlines(metrics, fitted),
        labels=overview.label_rows(columns, metrics),
        matrix=overview.Matrix.of(columns) if metrics.confusions else None,
        mistakes=[answers.rows[at] for at in answers.confident_mistakes()],
        wrong=int((~columns.right).sum()),
        charts=Charts(answers, columns, metrics, fitted),
    )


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
    environment.filters |= {"percent": wording.percent, "start": _start, "label": _label, "code": _code}
    page = printable(environment.get_template(template).render(values).replace("\r\n", "\n"))
    try:
        write_atomically(path, page.encode(errors="replace"))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def _is_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(512)
    except OSError:
        return False
    return not start or _GENERATOR in start


def _start(text: str, characters: int = 400) -> str:
    return text if len(text) <= characters else text[:characters] + "…"


def _label(label: Target) -> Markup:
    """A long name may wrap between its words, also where `_` or `/` parts them."""
    parts = re.split(r"(?<=[_/.:])(?=[^\W_])", str(as_label(label)))
    return Markup('<bdi class="label">{}</bdi>').format(Markup("<wbr>").join(parts))


def _code(message: str) -> Markup:
    """Sets what a message has in backticks as code."""
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(message))))
