"""Classifies every row of a table into a file, and resumes where an earlier run stopped."""

import hashlib
import json
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_json

from ucpof.data.texts import Item
from ucpof.errors import InputError
from ucpof.jobs.answers import Batches, arrow_types, failed, job_columns, located
from ucpof.jobs.input_scan import InputScan, PendingTexts, item_key, open_pending_texts, scan_input
from ucpof.jobs.journal import Journal, open_journal
from ucpof.jobs.progress import row_progress, scoring_progress
from ucpof.jobs.summary import Summary
from ucpof.tables import TableOptions
from ucpof.tables.by_task import read_item
from ucpof.tables.options import Notify, ignore
from ucpof.tables.reading import read_table
from ucpof.tables.schema import Schema, Values
from ucpof.tables.source import Source, open_source
from ucpof.tables.writing import check_output, drafted, output_format, write_rows
from ucpof.training.fitted import Fitted

# Where the texts are scored: in this process or on a cluster.
Runner = Callable[[Fitted, Iterable[tuple[bytes, Item]]], Batches[bytes]]


@dataclass(frozen=True)
class Job:
    fitted: Fitted
    input: str
    out: Path
    options: TableOptions
    notify: Notify
    prefix: str = ""
    overwrite: bool = False
    restart: bool = False

    def run(self, runner: Runner) -> Summary:
        check_output(self.out, overwrite=True)
        if self.out.exists() and Path(self.input).exists() and self.out.samefile(self.input):
            raise InputError(f"{self.out} is the input itself. Choose another name for --out.")
        with open_journal(self.out) as journal:
            self._check_output(journal)
            with open_source(self.input) as source, open_pending_texts() as queue:
                scan = scan_input(source, self.options, self.prefix, queue, self.notify, self.fitted)
                _match_checkpoint(journal, scan, self.fitted, restart=self.restart)
                try:
                    self._score(runner, scan, queue, journal)
                    return self._write(source, scan, journal)
                except BaseException:
                    if not journal.is_empty():
                        self.notify(f"The answers so far are in {journal.path}. The same command resumes.")
                    raise

    def _score(self, runner: Runner, scan: InputScan, queue: PendingTexts, journal: Journal) -> None:
        fitted = self.fitted.for_batch(queue.texts())
        queue.drop(journal.answered_keys())
        if done := scan.texts - len(queue):
            self.notify(f"Resuming: {done:,} of {scan.texts:,} distinct texts are already answered.")
        if done == scan.texts:
            return
        progress = scoring_progress(done, scan.texts, self.notify)
        with progress as advance, closing(runner(fitted, queue)) as batches:
            for batch in batches:
                journal.save(batch)
                advance(len(batch))

    def _write(self, source: Source, scan: InputScan, journal: Journal) -> Summary:
        summary = Summary(scan.texts, by_label=self.fitted.task.shares_labels)
        journal.index()
        with (
            drafted(self.out, self.out.with_name(self.out.name + ".ucpof-partial")) as draft,
            closing(self._rows(source, scan, journal, summary)) as rows,
        ):
            write_rows(draft, self.out, self._schema(scan), rows, self.notify)
            if source.digest() != scan.digest:
                raise _changed(source)
            self._check_output(journal)
            journal.set_metadata({"output": _digest(Path(draft.name))})
        return summary

    def _rows(
        self, source: Source, scan: InputScan, journal: Journal, summary: Summary
    ) -> Generator[Values, None, None]:
        columns, as_cells = job_columns(self.fitted), output_format(self.out) in ("csv", "tsv")
        with (
            read_table(source, self.options, ignore) as table,
            row_progress(table, "Writing", scan.rows) as rows,
        ):
            for row in rows:
                try:
                    key = item_key(read_item(self.fitted.task, row, scan.columns))
                except InputError as error:
                    answer = failed(str(error))
                else:
                    if (found := journal.find(key)) is None:
                        raise _changed(source)
                    answer = located(found, row.location)
                summary.count(answer)
                if as_cells and "probabilities" in answer:  # The writer's JSON takes five times as long.
                    answer["probabilities"] = to_json(answer["probabilities"]).decode()
                yield row.values | {self.prefix + column: answer.get(column) for column in columns}

    def _schema(self, scan: InputScan) -> Schema:
        kinds = (
            scan.schema.kinds | Schema.of(self.prefix + column for column in job_columns(self.fitted)).kinds
        )
        types = arrow_types(self.fitted) if output_format(self.out) == "parquet" else {}
        added = {self.prefix + column: kind for column, kind in types.items()}
        return Schema(kinds, scan.schema.arrow_types | added, scan.schema.bom)

    def _check_output(self, journal: Journal) -> None:
        """A run that was killed at its very last step has left both the journal and its own output."""
        written = journal.metadata().get("output")
        own = written is not None and self.out.is_file() and _digest(self.out) == written
        check_output(self.out, overwrite=self.overwrite or own)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} was changed while the job ran. Run it again with --restart.")


_CHANGES = {
    "classifier": "another classifier, or this one before it was changed",
    "input": "another input, or this one before it was changed",
    "columns": "another sheet or other text columns",
}


def _match_checkpoint(journal: Journal, scan: InputScan, fitted: Fitted, *, restart: bool) -> None:
    """Ties the job to its input and classifier. Answers go by text, so a restart can keep some."""
    columns = json.dumps([scan.options.sheet, *scan.columns.texts, *scan.columns.choices])
    now = {"classifier": fitted.fingerprint, "input": scan.digest, "columns": columns}
    before = journal.metadata()
    changed = [name for name, value in now.items() if before.get(name) != value]
    # Under batch calibration an answer depends on the other rows too.
    void = "classifier" in changed or (bool(changed) and fitted.config.decision.method.probes == "batch")
    if changed and not restart and not journal.is_empty():
        cost = "score every text again" if void else "score the texts that are new"
        raise InputError(
            f"The unfinished job in {journal.path} began with {_CHANGES[changed[0]]}. "
            f"Go back to that, or pass --restart to {cost}."
        )
    journal.set_metadata(now, forget_answers=void)
