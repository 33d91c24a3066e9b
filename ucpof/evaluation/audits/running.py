"""Runs an audit on a classifier's folder, saves what it fitted, and writes its report."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ucpof.data.labels import Label
from ucpof.errors import InputError
from ucpof.evaluation.audits import b_score, calidist
from ucpof.evaluation.audits.b_score import BScoreAudit
from ucpof.evaluation.audits.calidist import CaliDistAudit
from ucpof.evaluation.audits.rows import AuditRows
from ucpof.evaluation.audits.wording import sections
from ucpof.evaluation.report import check_report_path, write_page
from ucpof.inference.pipeline import Pipeline
from ucpof.llm.audits.b_score import Verifier
from ucpof.llm.audits.calidist import CaliDist
from ucpof.storage.folder import check_writable
from ucpof.system.progress import Progress, quiet
from ucpof.system.threads import release_memory
from ucpof.tables import Labelled
from ucpof.tables.by_task import given_rows
from ucpof.training.fitted import Fitted
from ucpof.training.saving import read_folder, write_folder

if TYPE_CHECKING:
    from ucpof.llm.backends import OpenBackend


logger = logging.getLogger(__name__)

Result = TypeVar("Result", CaliDistAudit, BScoreAudit)
Method = Callable[[Pipeline, AuditRows, Progress], Awaitable[tuple[Result, CaliDist | Verifier]]]


@dataclass(frozen=True)
class Audit(Generic[Result]):
    method: Method[Result]

    async def __call__(
        self,
        folder: str | os.PathLike[str],
        texts: Iterable[str] | Labelled,
        labels: Iterable[Label] = (),
        *,
        validation: Sequence[Iterable[Any]] | Labelled | None = None,
        overrides: Mapping[str, Any] | None = None,
        report: str | os.PathLike[str] | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
        open_backend: "OpenBackend | None" = None,
    ) -> Result:
        """Values are fitted on `validation`, which is (texts, labels). Without it, they are cross-fitted."""
        labelled = texts if isinstance(texts, Labelled) else (texts, labels)
        fitted = read_folder(folder, open_backend).with_overrides(overrides or {})
        fitted.task.check_supports("audited")
        if (llm := fitted.model.llm) and not llm.info.has_logprobs:
            raise InputError(
                "An audit reads the model's probabilities, and this server gives none. To audit a confidence "
                "that the model states, fit with the verbalized preset."
            )
        rows = AuditRows.of(
            fitted, given_rows(fitted.task, labelled), given_rows(fitted.task, validation, "validation ")
        )
        path = None if report is None else check_report_path(report)
        if not dry_run:
            check_writable(folder)
        async with aclosing(await fitted.for_batch(rows.texts).ready()) as pipeline:
            result, found = await self.method(pipeline, rows, progress or quiet)
        del pipeline
        await release_memory()
        if path:
            from ucpof.evaluation.audits.charts import draw_charts  # matplotlib is slow to import.

            title = "CaliDist audit" if isinstance(result, CaliDistAudit) else "B-score audit"
            charts = await asyncio.to_thread(draw_charts, result)
            write_page(
                path, "audit.html", title=title, fitted=fitted, charts=charts, sections=sections(result)
            )
        if not dry_run:
            _save(folder, fitted, found)
        return result


# Compares ways to get a confidence, and saves CaliDist's α and β for `Classifier.calidist_confidence`.
audit_calidist = Audit(calidist.run).__call__
# Measures each label's bias, and saves the two thresholds for `Classifier.verify`.
audit_b_score = Audit(b_score.run).__call__


def _save(folder: str | os.PathLike[str], audited: Fitted, found: CaliDist | Verifier) -> None:
    """An audit takes long, so the folder is read anew: another may have been saved meanwhile."""
    now = read_folder(folder)
    if now.answers_fingerprint != audited.answers_fingerprint:
        logger.warning("%s was changed during the audit, so nothing was saved in it.", folder)
        return
    held, values = now.valid_audits, asdict(found)
    held = replace(held, calidist=values) if isinstance(found, CaliDist) else replace(held, verifier=values)
    write_folder(replace(now, audits=held), folder, now.manifest)
