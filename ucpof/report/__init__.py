"""The report of `evaluate` and `tune`."""

from pathlib import Path

from ucpof.evaluation import Answers
from ucpof.figures import figures
from ucpof.fitted import Fitted
from ucpof.report import wording
from ucpof.report.pages import write_page


def write_report(path: Path, title: str, answers: Answers, fitted: Fitted) -> None:
    from ucpof.report.charts import draw_charts  # matplotlib is slow to import.

    found = figures(answers)
    write_page(
        path,
        "report.html",
        title=title,
        fitted=fitted,
        figures=found,
        stages=wording.stages(found),
        facts=wording.facts(found),
        by_label=wording.by_label(found),
        charts=draw_charts(answers, found, fitted),
        mistakes=[answers.rows[at] for at in answers.confident_mistakes()],
    )
