"""Teaching: a language model that has proved itself labels unlabelled texts, and writes examples.

The head and the embedder learn from those. They never become shots, neighbors or measured rows.
"""

import asyncio
import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ucpof.config import Config
from ucpof.data.examples import Example
from ucpof.data.labels import Target, members
from ucpof.data.texts import Item, text_hash
from ucpof.llm.fitting import LlmFitting
from ucpof.llm.shots import spread_evenly
from ucpof.llm.teacher import Teacher
from ucpof.model.embedder import Embedded, Embedder
from ucpof.model.neighbors import ExampleIndex
from ucpof.model.queries import Case, Query, Reading
from ucpof.scoring.calibration import MIN_TRACES
from ucpof.scoring.decision import Cutoff
from ucpof.scoring.metrics import Changes
from ucpof.training.checked import Checked
from ucpof.training.data import ModelLabel, OtherTexts, Sampled
from ucpof.training.draft import Draft, embed, fit_head
from ucpof.training.regression import unit

# The model is checked on so many held-out examples at a time, and on so many at most.
_ROUND, _MAX_CHECKED = 25, 100
# Fine-tuning alone takes about a quarter off the errors, so a teacher must do better, or err this rarely.
_ERRORS_LEFT, _RARELY = 0.75, 0.1
# Fine-tuning holds out a third of the examples, and never more than of so many.
_MAX_MEASURABLE = 450
_MAX_WRITTEN, _MIN_WRITTEN_A_LABEL = 600, 3
_TYPICAL_TEXTS, _OWN_EXAMPLES = 20, 5


def before_teaching(given: Checked, config: Config) -> Checked:
    """The model is checked against a classifier that has learnt nothing from it."""
    others = _as_judged(given.data.other_texts, config.model.name, learnt=False)
    return replace(given, data=replace(given.data, other_texts=others))


def most_calls(given: Checked, config: Config) -> int:
    """Of teaching, for the forecast."""
    wanted = _texts_wanted(given, config) + len(_labels_wanted(given, config))
    checked = min(len(given.data.examples), _MAX_CHECKED) if len(given.data.examples) >= MIN_TRACES else 0
    return wanted + checked if wanted or given.data.other_texts.taught else 0


async def teach(given: Checked, untaught: Draft, llm: LlmFitting, embedder: Embedder) -> Draft:
    """The draft with what the model taught, or else as it was. Either way a note says which."""
    config, others, name = untaught.config, given.data.other_texts, untaught.config.model.name
    has_work = _texts_wanted(given, config) or _labels_wanted(given, config)
    if config.prior.kind != "embedding" or not (has_work or any(e.model == name for e in others.taught)):
        return _ready(untaught)
    teaching = await _Teaching.start(given, untaught, llm)
    trusted, verdict = await teaching.check()
    if trusted:
        others = await teaching.write(others)
        others, agrees = await teaching.label(others)
        if not (agrees or verdict):
            trusted, verdict = False, " Its labels fit the texts no better than chance."
    others = _as_judged(others, name, learnt=trusted)
    own = Counter(each.written for each in others.taught if each.model == name)
    if not (trusted and own):
        data = replace(
            untaught.data, other_texts=replace(others, unlabelled=given.data.other_texts.unlabelled)
        )
        return _ready(
            replace(untaught, data=data), f"The language model did not teach the classifier.{verdict}"
        )
    shown = {*others.shown, *(text_hash(given.data.examples[at].text) for at in teaching.shown)}
    data = replace(given.data, other_texts=replace(others, shown=tuple(sorted(shown))))
    taught = await embed(
        given.task, given.labels, data, given.reader, embedder, config, llm.progress, untaught=untaught
    )
    did = f"The language model labelled {own[False]:,} texts and wrote {own[True]:,} examples to learn from."
    return _ready(taught, did + (verdict or " There are too few examples to measure it on."))


@dataclass(frozen=True)
class _Teaching:
    """`draft` has a head, on the frozen embedder. The teacher's prompts have only the `shown` examples."""

    given: Checked
    draft: Draft
    llm: LlmFitting
    shown: list[int]
    teacher: Teacher

    @classmethod
    async def start(cls, given: Checked, untaught: Draft, llm: LlmFitting) -> "_Teaching":
        """What it labels after seeing an example would flatter a measurement on that example."""
        examples, earlier = given.data.examples, set(given.data.other_texts.shown)
        count = min(max(len(examples) // 4, len(examples) - _MAX_MEASURABLE), len(examples) - MIN_TRACES - 4)
        count = max(count, 0) if len(examples) >= MIN_TRACES else len(examples)
        order = spread_evenly(untaught.example_order, examples, len(examples))
        kept = [at for at in order if text_hash(examples[at].text) in earlier]
        shown = list(dict.fromkeys([*kept, *order]))[: max(count, len(kept))]
        draft = await fit_head(untaught, llm.progress, choose_features=False)
        return cls(given, draft, llm, shown, await llm.teacher([examples[at] for at in shown]))

    async def check(self) -> tuple[bool, str]:
        """Whether it may teach, and why. It stops as soon as that is clear."""
        draft, shown = self.draft, set(self.shown)
        index = await asyncio.to_thread(ExampleIndex, draft.data.examples, draft.embedded_data.vectors)
        held_out = (await asyncio.to_thread(draft.cases, index)).values()
        cases = [case for case in held_out if shown.isdisjoint(case.near_duplicates)]
        if len(cases) < MIN_TRACES and draft.config.decision.trust_unmeasured:
            return True, ""
        if len(cases) < MIN_TRACES:
            return False, (
                " There are too few examples to measure it on. If it is a large one, set "
                "decision.trust_unmeasured=true."
            )
        if len(cases := cases[: min(_MAX_CHECKED, self._affordable())]) < MIN_TRACES:
            return False, " The limit on calls leaves too few to measure it."
        answers: list[int | None] = []
        for end in range(_ROUND, len(cases) + _ROUND, _ROUND):
            answers += await self.teacher.label(cases[len(answers) : end], "Measuring")
            truth = np.array([case.label for case in cases[:end]], object)
            own, theirs = (np.array(each, object) == truth for each in (self._guesses(cases[:end]), answers))
            worse = Changes.between(theirs, own).gains
            better = (~theirs).mean() <= max(_ERRORS_LEFT * (~own).mean(), _RARELY) and not worse
            if worse or (better and end > _ROUND and Changes.between(own, theirs).gains):
                break
        return bool(better), (
            f" On {len(answers)} held-out examples it had {theirs.mean():.0%} right, and the classifier "
            f"{own.mean():.0%} before fine-tuning."
        )

    async def write(self, others: OtherTexts) -> OtherTexts:
        """The labels with the fewest examples come first."""
        given, config, pool = self.given, self.draft.config, others.unlabelled
        room = self._affordable() - self._paid_earlier
        wanted = _labels_wanted(given, config)[: max(room // 2 if pool else room, 0)]
        count = min(
            config.fitting.written_examples, max(_MAX_WRITTEN // len(given.labels), _MIN_WRITTEN_A_LABEL)
        )
        examples = [given.data.examples[at] for at in self.shown]
        like = [*pool] or [each.text for each in examples]
        typical = random.Random(config.seed).sample(like, min(len(like), _TYPICAL_TEXTS))
        own = {
            at: [each.text for each in examples if at in given.task.positions(each.label)] for at in wanted
        }
        written = await self.teacher.write({at: own[at][:_OWN_EXAMPLES] for at in wanted}, count, typical)
        rows: list[Example | Sampled | ModelLabel] = [
            *given.data.examples,
            *given.validation,
            *others.sampled,
            *others.taught,
        ]
        known = set(
            map(text_hash, [*(each.text for each in rows), *others.out_of_scope, *pool, *others.spare])
        )
        copies = Counter(text_hash(text) for texts in written for text in texts)
        new = [
            self._model_label(text, given.task.code([at]), written=True)
            for at, texts in zip(wanted, written, strict=True)
            for text in texts
            if (key := text_hash(text)) not in known and copies[key] == 1
        ]
        return replace(others, taught=(*others.taught, *new))

    async def label(self, others: OtherTexts) -> tuple[OtherTexts, bool]:
        """Also whether its labels have anything to do with the texts: with the names, or with each other."""
        count = min(_texts_wanted(self.given, self.draft.config), self._affordable() - self._paid_earlier)
        cases = await asyncio.to_thread(self._worth_most)
        earlier = {each.text: each for each in others.taught if each.model == self.draft.config.model.name}
        asked = [case for case in cases if case.query.text not in earlier][: max(count, 0)]
        answers = await self.teacher.label(asked, "Teaching")
        new = {
            case.query.text: self._model_label(case.query.text, answer)
            for case, answer in zip(asked, answers, strict=True)
            if answer is not None
        }
        labelled = [case for case in cases if case.query.text in new or case.query.text in earlier]
        labels = [(new.get(case.query.text) or earlier[case.query.text]).label for case in labelled]
        guesses = [self._model_label("", code).label for code in self._guesses(labelled)]
        of_nearest = [labels[at] for at in await asyncio.to_thread(_nearest_others, labelled)]
        others = replace(
            others,
            taught=(*(each for each in others.taught if each.text not in new), *new.values()),
            unlabelled=tuple(text for text in others.unlabelled if text not in new and text not in earlier),
            asked=others.asked + len(asked),
        )
        return others, any(_agree_beyond_chance(labels, each) for each in (guesses, of_nearest))

    def _worth_most(self) -> list[Case]:
        """The labels take turns, each with the text that the head is least sure to be its own. It blocks."""
        if not (pool := (draft := self.draft).pool):
            return []
        head, rows = draft.final_head, zip(pool.texts, pool.read, pool.vectors, pool.leading, strict=True)
        queries = [
            Query.of(Item(text), Embedded(vector, leading), head, draft.config, Reading(read))
            for text, read, vector, leading in rows
        ]
        decision = draft.task.kind.decide(np.array([query.prior for query in queries]))
        turns, seen = {}, Counter[int]()
        for at in np.argsort(decision.confidence, kind="stable").tolist():
            turns[at] = seen[decision.best[at]]
            seen[decision.best[at]] += 1
        index = ExampleIndex(
            [draft.data.examples[at] for at in self.shown], draft.training.vectors[self.shown]
        )
        return [Case(queries[at], -1, index) for at in sorted(turns, key=turns.__getitem__)]

    def _guesses(self, cases: Sequence[Case]) -> Sequence[int]:
        priors = np.reshape([case.query.prior for case in cases], (len(cases), len(self.given.labels)))
        return self.draft.task.kind.decide(priors, 1.0, Cutoff(0.5)).answers.tolist() if cases else []

    def _model_label(self, text: str, code: int, written: bool = False) -> ModelLabel:
        target = self.given.task.target([spec.label for spec in self.given.labels], code)
        return ModelLabel(text, target, self.draft.config.model.name, written)

    @property
    def _paid_earlier(self) -> int:
        """These calls count toward the limit, or each refit would buy more."""
        others = self.given.data.other_texts
        return others.asked + len({each.label for each in others.taught if each.written})

    def _affordable(self) -> int:
        return max(self.llm.affordable() - self.llm.calls_to_measure, 0)


def _texts_wanted(given: Checked, config: Config) -> int:
    others = given.data.other_texts
    return max(min(config.fitting.unlabelled_answers - others.asked, len(others.unlabelled)), 0)


def _labels_wanted(given: Checked, config: Config) -> list[int]:
    """Those to write examples for. Only a large model is tried for that alone."""
    others, most = given.data.other_texts, config.fitting.written_examples
    if not most or config.text.columns or not (others.unlabelled or config.decision.trust_unmeasured):
        return []
    done = {label for each in others.taught if each.written for label in members(each.label)}
    counts = given.task.counts(given.data.examples, len(given.labels))
    few = (at for at in np.argsort(counts, kind="stable").tolist() if counts[at] <= most)
    return [at for at in few if given.labels[at].label not in done]


def _as_judged(others: OtherTexts, model: str, *, learnt: bool) -> OtherTexts:
    taught = (replace(each, learnt=learnt) if each.model == model else each for each in others.taught)
    return replace(others, taught=tuple(taught))


def _nearest_others(cases: Sequence[Case]) -> list[int]:
    if not cases:
        return []
    vectors = np.array([case.query.vector for case in cases])
    centred = unit(vectors - vectors.mean(0))
    return list((centred @ centred.T - 3 * np.eye(len(cases))).argmax(1))


def _agree_beyond_chance(one: Sequence[Target], other: Sequence[Target]) -> bool:
    """By two standard errors, on whether each label applies."""
    if len(one) < 2 * MIN_TRACES:
        return True
    first, second = (Counter(label for each in side for label in members(each)) for side in (one, other))
    expected = sum(first[label] * second[label] for label in first) / len(one)
    spread = sum(
        first[label] * second[label] * (1 - first[label] / len(one)) * (1 - second[label] / len(one))
        for label in first
    )
    seen = sum(len({*members(a)} & {*members(b)}) for a, b in zip(one, other, strict=True))
    return seen > expected + 2 * math.sqrt(spread / len(one)) + 1e-6


def _ready(draft: Draft, *notes: str) -> Draft:
    """Self-training is for single labels only."""
    return replace(draft, pool=draft.pool if draft.task.has_one_answer else None, notes=notes)
