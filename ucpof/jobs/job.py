"""Classifies every row of a table into a file, and resumes where an earlier run stopped."""

import hashlib
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from ucpof.errors import InputError
from ucpof.jobs.answers import Waves, arrow_types, failed, located
from ucpof.jobs.backlog import Backlog, open_backlog, text_key
from ucpof.jobs.items import item_of
from ucpof.jobs.journal import Journal, open_journal
from ucpof.jobs.pins import pin
from ucpof.jobs.progress import passing, scoring
from ucpof.jobs.summary import Summary
from ucpof.jobs.survey import Survey, survey_table
from ucpof.state.fitted import Fitted
from ucpof.tables import ANSWER_COLUMNS, TableOptions
from ucpof.tables.options import Notify, ignore
from ucpof.tables.reading import read_table
from ucpof.tables.schema import Schema, Values
from ucpof.tables.source import Source, open_source
from ucpof.tables.writing import check_output, drafted, output_format, write_rows

# Where the texts are scored: in this process or on a cluster.
Runner = Callable[[Fitted, Iterable[tuple[bytes, str]]], Waves[bytes]]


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
            with open_source(self.input) as source, open_backlog() as backlog:
                survey = survey_table(
                    source, self.options, self.prefix, backlog, self.notify, self.fitted.multiple_choice
                )
                pin(journal, survey, self.fitted, restart=self.restart)
                try:
                    self._score(runner, survey, backlog, journal)
                    return self._write(source, survey, journal)
                except BaseException:
                    if not journal.is_empty():
                        self.notify(f"The answers so far are in {journal.path}. The same command resumes.")
                    raise

    def _score(self, runner: Runner, survey: Survey, backlog: Backlog, journal: Journal) -> None:
        fitted = self.fitted.for_batch(backlog.texts())
        backlog.drop(journal.answered_keys())
        if done := survey.texts - len(backlog):
            self.notify(f"Resuming: {done:,} of {survey.texts:,} distinct texts are already answered.")
        if done == survey.texts:
            return
        with (
            scoring(done, survey.texts, self.notify) as advance,
            closing(runner(fitted, backlog)) as waves,
        ):
            for wave in waves:
                journal.save(wave)
                advance(len(wave))

    def _write(self, source: Source, survey: Survey, journal: Journal) -> Summary:
        summary = Summary(survey.texts, by_label=not self.fitted.multiple_choice)
        journal.index()
        with (
            drafted(self.out, self.out.with_name(self.out.name + ".ucpof-partial")) as draft,
            closing(self._rows(source, survey, journal, summary)) as rows,
        ):
            write_rows(draft, self.out, self._schema(survey), rows, self.notify)
            if source.digest() != survey.digest:
                raise _changed(source)
            self._check_output(journal)
            journal.note({"output": _digest(Path(draft.name))})
        return summary

    def _rows(
        self, source: Source, survey: Survey, journal: Journal, summary: Summary
    ) -> Generator[Values, None, None]:
        with (
            read_table(source, self.options, ignore) as table,
            passing(table, "Writing", survey.rows) as rows,
        ):
            for row in rows:
                try:
                    key = text_key(item_of(row, survey.text_columns, survey.choices_columns))
                except InputError as error:
                    answer = failed(str(error))
                else:
                    if (found := journal.find(key)) is None:
                        raise _changed(source)
                    answer = located(found, row.location)
                summary.count(answer)
                yield row.values | {self.prefix + column: answer.get(column) for column in ANSWER_COLUMNS}

    def _schema(self, survey: Survey) -> Schema:
        kinds = survey.schema.kinds | Schema.of(self.prefix + column for column in ANSWER_COLUMNS).kinds
        types = arrow_types(self.fitted) if output_format(self.out) == "parquet" else {}
        added = {self.prefix + column: kind for column, kind in types.items()}
        return Schema(kinds, survey.schema.arrow_types | added, survey.schema.bom)

    def _check_output(self, journal: Journal) -> None:
        """A run that was killed at its very last step has left both the journal and its own output."""
        written = journal.facts().get("output")
        own = written is not None and self.out.is_file() and _digest(self.out) == written
        check_output(self.out, overwrite=self.overwrite or own)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} was changed while the job ran. Run it again with --restart.")
