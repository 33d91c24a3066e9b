"""Runs an audit on a classifier's folder, saves what it fitted, and writes its report."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ucpof.data.labels import Label
from ucpof.data.texts import LabelledRow
from ucpof.evaluation.audits import b_score, calidist
from ucpof.evaluation.audits.b_score import BScoreAudit
from ucpof.evaluation.audits.calidist import CaliDistAudit
from ucpof.evaluation.audits.rows import AuditRows
from ucpof.evaluation.audits.wording import sections
from ucpof.evaluation.report import check_report_path, write_page
from ucpof.inference.pipeline import Pipeline
from ucpof.llm.audits.b_score import Verifier
from ucpof.llm.audits.calidist import CaliDist
from ucpof.llm.backends import OpenBackend, open_backend
from ucpof.storage.folder import check_writable, read_folder, write_folder
from ucpof.system.progress import Progress, quiet
from ucpof.system.threads import release_memory
from ucpof.training.fitted import Fitted

logger = logging.getLogger(__name__)

Result = TypeVar("Result", CaliDistAudit, BScoreAudit)
Method = Callable[[Pipeline, AuditRows, Progress], Awaitable[tuple[Result, CaliDist | Verifier]]]


@dataclass(frozen=True)
class Run:
    """`saved` is the classifier as it was read from `folder`."""

    folder: str | os.PathLike[str]
    saved: Fitted
    labelled: Sequence[LabelledRow]
    validation: Sequence[LabelledRow]
    overrides: Mapping[str, Any] | None
    report: str | os.PathLike[str] | None
    dry_run: bool

    async def __call__(
        self, method: Method[Result], progress: Progress | None, open_backend: OpenBackend = open_backend
    ) -> Result:
        """All that is wrong with the input shows before a model is opened."""
        fitted = self.saved.with_overrides(self.overrides or {})
        rows = AuditRows.of(fitted, self.labelled, self.validation)
        report = None if self.report is None else check_report_path(self.report)
        if not self.dry_run:
            check_writable(self.folder)
        async with aclosing(await Pipeline.open(fitted.for_batch(rows.texts), open_backend)) as pipeline:
            result, found = await method(pipeline, rows, progress or quiet)
        del pipeline
        await release_memory()
        if report:
            from ucpof.evaluation.audits.charts import draw_charts  # matplotlib is slow to import.

            title = "CaliDist audit" if isinstance(result, CaliDistAudit) else "B-score audit"
            charts = await asyncio.to_thread(draw_charts, result)
            write_page(
                report, "audit.html", title=title, fitted=fitted, charts=charts, sections=sections(result)
            )
        if not self.dry_run:
            self._save(fitted, found)
        return result

    def _save(self, audited: Fitted, found: CaliDist | Verifier) -> None:
        """An audit takes long, so the folder is read anew: another may have been saved meanwhile."""
        now = read_folder(self.folder)
        if now.answers_fingerprint != audited.answers_fingerprint:
            logger.warning("%s was changed during the audit, so nothing was saved in it.", self.folder)
            return
        held = now.valid_audits
        held = replace(held, calidist=found) if isinstance(found, CaliDist) else replace(held, verifier=found)
        write_folder(replace(now, audits=held), self.folder, replacing=now)


def _check_rows(
    saved: Fitted, texts: Iterable[str], labels: Iterable[Label], validation: Sequence[Iterable[Any]] | None
) -> tuple[list[LabelledRow], list[LabelledRow]]:
    saved.task.check_supports("audited")
    labelled = saved.task.check_rows([texts, labels])
    return labelled, [] if validation is None else saved.task.check_rows(validation, "validation ")


async def audit_calidist(
    folder: str | os.PathLike[str],
    texts: Iterable[str],
    labels: Iterable[Label],
    *,
    validation: Sequence[Iterable[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    report: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> CaliDistAudit:
    """Compare ways to get a confidence, and save CaliDist's α and β for `Classifier.calidist_confidence`.

    Values are fitted on `validation`, which is (texts, labels). Without it, the metrics are cross-fitted.
    """
    rows = _check_rows(saved := read_folder(folder), texts, labels, validation)
    return await Run(folder, saved, *rows, overrides, report, dry_run)(calidist.run, progress)


async def audit_b_score(
    folder: str | os.PathLike[str],
    texts: Iterable[str],
    labels: Iterable[Label],
    *,
    validation: Sequence[Iterable[Any]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    report: str | os.PathLike[str] | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> BScoreAudit:
    """Measure each label's bias, and save the two thresholds for `Classifier.verify`."""
    rows = _check_rows(saved := read_folder(folder), texts, labels, validation)
    return await Run(folder, saved, *rows, overrides, report, dry_run)(b_score.run, progress)
