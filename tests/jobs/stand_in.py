"""A language model that costs nothing. `python -m tests.jobs.stand_in ARGUMENTS` is `ucpof` with it.

With STOP=SIGKILL,score,40 the process sends itself that signal at its 40th text; `_stop_at` has the other
points. With MARKS=FOLDER, each Ray worker leaves a mark there.
"""

import asyncio
import os
import signal
import sys
import time
import zlib
from functools import partial
from itertools import count
from math import log
from pathlib import Path

from ucpof import BackendError, Config
from ucpof.classifier import Classifier
from ucpof.cli import main
from ucpof.jobs.summary import Summary
from ucpof.llm.backends.protocol import ModelInfo
from ucpof.llm.backends.servers.approximate_tokenizer import ApproximateTokenizer
from ucpof.scoring.logprobs import LabelLogprobs

LABELS = ("shipping", "billing", "account_access")


def label_of(text):
    return LABELS[zlib.crc32(" ".join(text.split()).encode()) % len(LABELS)]


class Model:
    """Gives a text's label 0.5, or 0.4 after two question marks. Only a question's first token has entropy.

    `meet` is called with the text of each first pass. A word costs a token.
    """

    info = ModelInfo(None, None, 100_000, 2, ("plain",), True)
    tokenizer = ApproximateTokenizer()

    def __init__(self, meet=len):
        self.meet = meet

    async def open(self, settings):
        return self

    async def score(self, requests):
        return [tuple(self._read(prompt, request) for prompt in request.prompts) for request in requests]

    async def aclose(self):
        pass

    def _read(self, prompt, request):
        before, _, text = prompt.question.removesuffix("\nLabel:").rpartition("Text: ")
        if len(request.prompts) == 1 and not before:  # The content-free texts come together.
            self.meet(text)
        best, name = 0.4 if "??" in text else 0.5, label_of(text).replace("_", " ")
        labels = tuple((log(best if each == name else (1 - best) / 2),) for each in request.candidates)
        top = (log(0.5), log(0.5)) if "?" in text else (0.0, -50.0)
        return LabelLogprobs(labels, (0.0,) * len(labels) * request.end_token, top, len(text.split()))


def fit_stand_in(changes, *examples):
    """The model's own probabilities decide, so that a test can work out each answer by hand."""

    settings = {"decision.weights": "last_pass", "decision.calibration": "raw", "prior.kind": "frequency"}
    config = Config.load("cpu", settings | changes)
    return asyncio.run(
        Classifier.fit(*examples, label_set=LABELS, config=config, open_backend=Model().open)
    ).fitted


def _obey(marks, text):
    if text == "stop the backend":
        raise BackendError("It is gone.")
    if not marks:
        return
    Path(marks, f"node-{sys.modules['ray'].get_runtime_context().get_node_id()}").touch()
    for _ in range(600):  # Else one worker could be done before the other has begun.
        if len(list(Path(marks).glob("node-*"))) == 2:
            break
        time.sleep(0.1)
    if text == "kill the worker" and not Path(marks, "killed").exists():
        Path(marks, "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)


def _stop_at(name, point, number="1"):
    """Returns what the model is to call with each text."""
    passes = count(1)

    def reach(here):
        if here == point and next(passes) == int(number):
            os.kill(os.getpid(), getattr(signal, name))

    def audit(event, arguments):
        if event == "os.rename" and str(arguments[0]).endswith("-partial"):
            reach("rename")
        if event == "os.remove" and str(arguments[0]).endswith("-job"):
            reach("cleanup")

    count_row = Summary.count
    Summary.count = lambda self, answer: reach("write") or count_row(self, answer)
    sys.addaudithook(audit)
    return lambda text: reach("score")


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits "ignore".
    stop = os.environ.get("STOP")
    meet = _stop_at(*stop.split(",")) if stop else partial(_obey, os.environ.get("MARKS"))
    sys.exit(main(open_backend=Model(meet).open))
