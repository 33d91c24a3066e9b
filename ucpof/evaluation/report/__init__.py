"""The report of `evaluate` and `tune`."""

from pathlib import Path

from ucpof.evaluation.metrics import compute_metrics
from ucpof.evaluation.report import wording
from ucpof.evaluation.report.pages import write_page
from ucpof.evaluation.results import Results
from ucpof.state.fitted import Fitted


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
