"""Opens the language model, and pins the version that was found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ucpof.config import Config
from ucpof.errors import ConfigError
from ucpof.llm.backends import OpenBackend, open_backend
from ucpof.llm.backends.protocol import Backend, require_generator
from ucpof.llm.matching import Matcher
from ucpof.model.embedder import Embedder
from ucpof.model.model import pin_embedder
from ucpof.reading.reader import Reader
from ucpof.system.bill import Bill
from ucpof.system.threads import run_in_worker


@dataclass(frozen=True)
class LanguageModel:
    """An open backend. Under gen+sbert, `matcher` scores the labels in its place."""

    config: Config
    backend: Backend
    matcher: Matcher | None = None
    reader: Reader = field(default_factory=Reader)
    bill: Bill = field(default_factory=Bill)

    @classmethod
    async def open(
        cls, config: Config, opener: OpenBackend | None = None, bill: Bill | None = None
    ) -> "LanguageModel":
        bill = bill or Bill()
        embedder = await Embedder.open(config.embedder) if config.decision.method.matches else None
        with bill.for_new_connections():
            backend = await (opener or open_backend)(config.model)
        try:
            _check_able(backend, config)
        except ConfigError:
            await backend.aclose()
            raise
        return cls(config, backend, Matcher(backend, embedder) if embedder else None, bill=bill)

    @property
    def is_billed(self) -> bool:
        return self.config.model.is_billed

    @cached_property
    def chunk(self) -> int:
        """How many long prompts fitting scores at once. One fills a CPU's pass, and keeps progress moving."""
        return 1 if getattr(self.backend, "on_cpu", False) else 8

    async def leave_gpu(self) -> None:
        """Makes room there. The model loads again when it is next called."""
        if not getattr(self.backend, "on_cpu", True):
            await self.backend.aclose()

    async def words(self, texts: Sequence[str]) -> list[str]:
        """What a prompt shows of each text: its author's own words."""
        return await run_in_worker(lambda: list(map(self.reader.words, texts)))

    def pinned(self, config: Config) -> Config:
        """`config` with what "latest" and "auto" came to, so that the same model opens again."""
        info = self.backend.info
        found = {"model.revision": info.revision, "model.precision": info.precision}
        config = config.updated({key: value for key, value in found.items() if value})
        return pin_embedder(config, self.matcher.embedder if self.matcher else None)


def _check_able(backend: Backend, config: Config) -> None:
    decision = config.decision
    if decision.method.matches or decision.method.probes == "generated":
        require_generator(backend, decision.calibration)
    if config.model.backend == "stated" and (config.prior.kind != "frequency" or decision.method.matches):
        raise ConfigError(
            "A verbalized confidence is for a choice among all labels, so model.backend=stated needs "
            "prior.kind=frequency and cannot take gen+sbert. Or fit with the chat preset."
        )
    if not (backend.info.has_logprobs or (config.prompt.shortlist and decision.calibration == "ncc")):
        raise ConfigError(
            "A model without log-probabilities needs prompt.shortlist=true, and takes no other "
            "decision.calibration. Fit with the chat preset."
        )
    if decision.length_penalty != "auto" and not backend.info.exact:
        raise ConfigError(
            "decision.length_penalty needs the score of each of a label's tokens, and this server gives one "
            "estimate a label. Leave it on auto, or use a backend with exact scores."
        )
