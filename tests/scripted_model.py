"""A stand-in language model whose habits a test writes down."""

from math import log

from ucpof import Classifier, audit_b_score, audit_calidist
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.backends.servers.approximate_tokenizer import ApproximateTokenizer
from ucpof.scoring.logprobs import LabelLogprobs


def asked(prompt):
    """The text of a prompt's open question, with any lines that follow it."""
    return prompt.question.rpartition("Text: ")[2].removeprefix("Question: ").rpartition("\n")[0]


class ScriptedModel:
    """`habit(prompt, name)` gives the probability of each of the name's tokens. It cannot write."""

    tokenizer = ApproximateTokenizer()

    def __init__(self, habit, context=100_000, exact=True):
        self.info = ModelInfo(None, None, context, 2, ("plain",), exact)
        self.habit, self.prompts = habit, []

    async def open(self, settings):
        return self

    async def fit(self, *lists, **named):
        return await Classifier.fit(*lists, **named, open_backend=self.open)

    def load(self, folder):
        return Classifier.load(folder, open_backend=self.open)

    async def audit(self, method, *rows, **named):
        """`method` is the audit's module."""
        audit = audit_calidist if method.__name__.endswith("calidist") else audit_b_score
        return await audit(*rows, **named, open_backend=self.open)

    async def score(self, requests):
        return [tuple(self._read(prompt, request) for prompt in request.prompts) for request in requests]

    async def aclose(self):
        pass

    def _read(self, prompt, request):
        self.prompts.append(prompt)
        labels = tuple(tuple(map(log, self.habit(prompt, name))) for name in request.candidates)
        return LabelLogprobs(
            labels, (0.0,) * len(labels) if request.end_token else (), (log(0.5), log(0.5)), 1
        )
