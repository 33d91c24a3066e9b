"""A stand-in language model whose habits a test writes down."""

from math import log

from ucpof import Classifier
from ucpof.data.texts import check_labelled
from ucpof.evaluation.audits.running import Run
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.backends.servers.approximate_tokenizer import ApproximateTokenizer
from ucpof.scoring.logprobs import LabelLogprobs
from ucpof.storage.folder import read_folder
from ucpof.system.progress import quiet
from ucpof.training.dataset import Dataset
from ucpof.training.fit import fit_pipeline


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

    async def fit(self, *lists, config, progress=quiet, **named):
        """As `Classifier.fit`, with this model as the backend."""
        dataset = Dataset.from_lists(*lists, **named)
        pipeline = await fit_pipeline(dataset, config, progress=progress, open_backend=self.open)
        return Classifier(pipeline.fitted, pipeline, self.open)

    def load(self, folder):
        return Classifier(read_folder(folder), open_backend=self.open)

    async def audit(self, method, folder, texts, labels, validation=((), ()), dry_run=False):
        """As `audit_calidist` and `audit_b_score`. `method` is the audit's module."""
        rows = check_labelled(texts, labels), check_labelled(*validation)
        return await Run(folder, read_folder(folder), *rows, None, None, dry_run)(method.run, None, self.open)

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
