"""A dry run: reads the whole input, scores a few of its texts, and scales up their time and tokens."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import chain

from ucpof.jobs.answering import answer_texts, opened
from ucpof.jobs.backlog import open_backlog
from ucpof.jobs.survey import Survey, survey_table
from ucpof.state.fitted import Fitted
from ucpof.tables import TableOptions
from ucpof.tables.options import Notify
from ucpof.tables.source import open_source

SAMPLE_TEXTS = 32


@dataclass(frozen=True)
class Estimate:
    survey: Survey
    sampled: int = 0
    seconds: float = 0
    tokens: int = 0

    def lines(self) -> Iterator[str]:
        survey = self.survey
        yield f"Rows: {survey.rows:,}, of which {survey.bad_rows:,} cannot be used."
        yield f"Distinct texts: {survey.texts:,}."
        yield f"Time: about {timedelta(seconds=round(self.seconds))} in one process on this machine."
        yield f"Tokens: about {self.tokens:,}."
        yield f"This is a rough guess from {self.sampled:,} of the texts. Nothing was written."


def estimate(fitted: Fitted, path: str, options: TableOptions, prefix: str, notify: Notify) -> Estimate:
    with open_source(path) as source, open_backlog() as backlog:
        survey = survey_table(source, options, prefix, backlog, notify, fitted.multiple_choice)
        fitted = fitted.for_batch(backlog.texts())
        sample = backlog.sample(max(SAMPLE_TEXTS, fitted.config.serving.concurrency))
    if not sample:
        return Estimate(survey)
    began = time.perf_counter()
    with opened(fitted) as classifier:
        ready = time.perf_counter()
        answers = list(chain.from_iterable(answer_texts(classifier, sample)))
        scoring = time.perf_counter() - ready
    scale = survey.texts / len(sample)
    tokens = sum(answer.get("tokens", 0) for _, answer in answers)
    return Estimate(survey, len(sample), ready - began + scoring * scale, round(tokens * scale))
