"""What a task's recipe measures, and the classifier that this makes before any weight is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import Trace
from ucpof.llm.policy_fitting import unfitted_policy
from ucpof.llm.prompts import NO_PROMPTS
from ucpof.llm.scorer import Scorer
from ucpof.llm.tracing import Tracer
from ucpof.tasks import SINGLE_LABEL, Task
from ucpof.training.corpus import Corpus
from ucpof.training.fingerprints import examples_fingerprint, prompts_fingerprint
from ucpof.training.fitted import Fitted, OtherTexts
from ucpof.training.trace_set import Source, TraceSet


@dataclass(frozen=True)
class Measured:
    """Without a language model there is no `tracer`."""

    labels: Sequence[LabelSpec]
    corpus: Corpus
    traces: Sequence[Trace]
    source: Source
    tracer: Tracer | None = None
    shots: Sequence[Example] = ()
    left_out: int = 0
    notes: Sequence[str] = ()
    other_texts: OtherTexts = field(default_factory=OtherTexts)
    task: Task = SINGLE_LABEL

    def unfitted(self, config: Config) -> Fitted:
        tracer, corpus = self.tracer, self.corpus
        prompts, model = (tracer.passes.prompts, tracer.passes.backend.info) if tracer else (NO_PROMPTS, None)
        scorer = (
            tracer.scorer
            if tracer
            else Scorer(tuple(spec.label for spec in self.labels), False, (), task=self.task)
        )
        fingerprints = (
            prompts_fingerprint(config, self.labels, prompts, model.top_k if model else 0),
            examples_fingerprint(
                config, corpus.examples, corpus.leading_features, corpus.tuned, self.other_texts.learnt
            ),
        )
        return Fitted(
            config=config,
            model=model,
            labels=tuple(self.labels),
            declared=(),
            shots=tuple(self.shots),
            prompts=prompts,
            policy=unfitted_policy(config, bool(prompts.neighbors)),
            summary="",
            notes=tuple(self.notes),
            scorer=scorer,
            examples=tuple(corpus.examples),
            **corpus.arrays,
            other_texts=self.other_texts,
            tuned=corpus.tuned,
            tuned_temperature=corpus.temperature if corpus.tuned else 1.0,
            tuned_offset=corpus.offset if corpus.tuned else 0.0,
            trace_set=TraceSet(self.source, *fingerprints, scorer, tuple(self.traces), self.left_out),
        )
