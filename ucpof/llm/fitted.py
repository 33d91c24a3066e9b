"""A classifier's language model as values, and how it is opened and known again."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ucpof.config import Config
from ucpof.config.settings import ModelSettings
from ucpof.data.labels import LabelSpec
from ucpof.data.measurements import FirstPass
from ucpof.errors import BackendError
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.backends.servers.drift import drifted, probed_labels
from ucpof.llm.language_model import LanguageModel
from ucpof.llm.multi_label import passes_for
from ucpof.llm.passes import Passes, ReflectionInput, can_reflect
from ucpof.llm.policy import Policy
from ucpof.llm.prompts import Prompts
from ucpof.llm.scorer import LlmScorer
from ucpof.model.model import Model
from ucpof.model.neighbors import Found
from ucpof.model.queries import Query

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FittedLlm:
    """`scorer` has what the model answers regardless of the text, and `policy` how far it is trusted."""

    info: ModelInfo
    prompts: Prompts
    scorer: LlmScorer
    policy: Policy

    @property
    def needs_content_free(self) -> bool:
        """Whether reflection has to score the content-free texts. What has no weight is not scored."""
        return self.scorer.calibrated and self.policy.needs_content_free

    @property
    def can_reflect(self) -> bool:
        return can_reflect(self.prompts, self.info)

    def as_fitted(self, config: Config) -> Config:
        """The settings to open it with. Whether to read log-probabilities was settled by the fit."""
        is_open = config.model.logprobs == "auto"
        return config.updated({"model.logprobs": self.info.has_logprobs}) if is_open else config

    def passes(self, model: LanguageModel, labels: Sequence[LabelSpec]) -> Passes:
        task = self.scorer.task
        return passes_for(task, model)(model, self.prompts, labels, self.scorer.end_token, task)

    async def open(self, model: Model) -> Passes:
        """Raises where the model is not the one that was fitted."""
        logger.info("Opening %s.", (config := model.config).model.name)
        opened = await LanguageModel.open(self.as_fitted(config), model.open_backend, model.bill)
        passes = self.passes(opened, model.labels)
        try:
            await self.check(passes, config.model)
        except BaseException:
            await passes.backend.aclose()
            raise
        return passes

    def reflection_input(
        self, query: Query, first: FirstPass, neighbors: Sequence[Found], config: Config
    ) -> ReflectionInput:
        shown = self.scorer.shown_answer(first, config.decision.weights)
        return ReflectionInput(replace(query, shortlist=first.shortlist), neighbors, shown)

    async def check(self, passes: Passes, settings: ModelSettings) -> None:
        """Scores the content-free texts again, and compares them with the values saved at fitting."""
        self._check_kind(info := passes.backend.info, settings)
        if not info.has_logprobs:
            return
        now = await passes.content_free(probed_labels(info, len(passes.names)))
        if drifted(info, now, self.scorer.content_free):
            where = f" at {settings.url}" if settings.url else ""
            raise BackendError(
                f"The model{where} scores differently from {settings.name!r}, which this classifier was "
                "fitted with, so it is another model. Point the settings at the right one, or fit again."
            )
        if not info.exact:
            logger.warning("This server cannot score a given label, so the label scores are approximate.")

    def _check_kind(self, info: ModelInfo, settings: ModelSettings) -> None:
        saved = self.info
        if info.exact != saved.exact:
            was, now = ("exact", "approximate") if saved.exact else ("approximate", "exact")
            raise BackendError(
                f"The classifier was fitted on {was} scores, and this backend gives {now} ones. "
                "Refit it with this backend."
            )
        if info.top_k != saved.top_k:
            capped = settings.url and info.exact and info.top_k < saved.top_k
            advice = f"Start vLLM with --max-logprobs {saved.top_k}, or refit" if capped else "Refit"
            raise BackendError(
                f"The classifier's threshold was fitted on the {saved.top_k} likeliest tokens, and the "
                f"model now gives {info.top_k}. {advice} the classifier."
            )
        if self.prompts.layout.chat and "chat" not in info.formats:
            raise BackendError(
                "The classifier's prompt needs a chat template, and this model's tokenizer has none. Point "
                "model.path at the model that it was fitted with."
            )
