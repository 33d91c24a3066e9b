"""Classifying the file, and reporting on its answers."""

import asyncio
import threading
from collections.abc import Iterable, Sized
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal

from ucpof import InputError
from ucpof.data.texts import Item
from ucpof.jobs.answering import score_locally
from ucpof.jobs.answers import Batches, job_columns
from ucpof.jobs.job import Job
from ucpof.system.bill import Bill
from ucpof.system.progress import Progress
from ucpof.tables import TableOptions, open_table
from ucpof.tables.names import name_key
from ucpof.tables.options import ignore
from ucpof.web.actions.base import Action
from ucpof.web.session import Session
from ucpof.web.tasks import Result
from ucpof.web.text_file import TextFile


class _Cancelled(Exception):
    """Stops a job between two batches. It keeps its answers, so the next one resumes."""


class Classify(Action):
    kind, title = "classify", "Classifying the file"
    format: Literal["xlsx", "csv", "jsonl"] = "xlsx"

    async def run(self, session: Session, progress: Progress) -> Result:
        async with session.learner.editing() as classifier:
            info, ledger = classifier.info, session.workspace.ledger()
            fitted = classifier.fitted.with_model(bill=Bill(None, keeps_replies=True))
        # It is surer of its own examples, so a file that has them would look unlike the measured rows.
        file, is_new = ledger.file, ledger.file.texts.keys().isdisjoint(ledger.examples)
        out, stop = session.workspace.output(f"{file.path.stem}-answers.{self.format}"), threading.Event()

        def runner(own: Any, items: Iterable[tuple[bytes, Item]]) -> Batches[bytes]:
            done, total = 0, len(items) if isinstance(items, Sized) else len(file.texts)
            with closing(score_locally(own, items)) as batches:
                for batch in batches:
                    yield batch
                    progress("Classifying", done := done + len(batch), total)
                    if stop.is_set():
                        raise _Cancelled
            progress("Writing", 0, 0)

        prefix = await asyncio.to_thread(_free_prefix, file, job_columns(fitted))
        job = Job(fitted, str(file.path), out, file.options, ignore, prefix, overwrite=True, restart=True)
        running = asyncio.ensure_future(asyncio.to_thread(job.run, runner))
        try:
            summary = await asyncio.shield(running)
        except asyncio.CancelledError:
            stop.set()
            with suppress(_Cancelled):
                await running
            raise
        return {
            "name": out.name,
            "link": session.workspace.link(out),
            "file": file.digest,
            "fingerprint": info.fingerprint,
            "guarantee": info.error_guarantee,
            "answered": summary.answered,
            "abstained": summary.abstained,
            "errors": summary.errors,
            "labels": summary.labels.most_common(),
            "warnings": list(summary.warnings(info.expected if is_new else None)),
        }


def _free_prefix(file: TextFile, answers: Iterable[str]) -> str:
    """For a file that has a column such as `confidence` already."""
    with open_table(file.path, file.options, ignore) as table:
        taken, prefix, names = set(map(name_key, table.columns)), "", list(answers)
    while any(name_key(prefix + name) in taken for name in names):
        prefix = f"new_{prefix}"
    return prefix


class ShowTrends(Action):
    kind, title = "trends", "Finding the trends"

    async def run(self, session: Session, progress: Progress) -> Result:
        from ucpof import trends  # The first text need not wait for scikit-learn.

        workspace, classified = session.workspace, session.tasks.results.get("classify")
        answers: Path | None = workspace.output(classified["name"]) if classified else None
        if not (classified and answers and answers.is_file()):
            raise InputError("Trends are found in a file's answers. Classify the file first.")
        report = workspace.output("trends.html")
        options = TableOptions(text_columns=workspace.ledger().file.options.text_columns)
        await trends(answers, workspace.classifier, report=report, options=options, progress=progress)
        return {"link": workspace.link(report), "of": classified["id"]}
