"""A classifier that costs nothing, for jobs in a process of their own. A folder's name is its fingerprint.

`python -m tests.jobs.stand_in ARGUMENTS` is `ucpof ARGUMENTS` with it. With STOP=SIGKILL,score,40 the process
sends itself that signal at its 40th text; `_stop_at` has the other points.
"""

import os
import signal
import sys
import time
import zlib
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from ucpof import BackendError, Config, Neighbor, Prediction
from ucpof.cli import main
from ucpof.jobs import answering
from ucpof.jobs.summary import Summary
from ucpof.state.fitted import ExpectedRates
from ucpof.storage import folder

LABELS = ("shipping", "billing", "account")


def label_of(text):
    return LABELS[zlib.crc32(text.encode()) % len(LABELS)]


@dataclass
class Fitted:
    fingerprint: str
    config = Config()
    multiple_choice = False
    text_columns = ()
    scorer = SimpleNamespace(labels=LABELS)
    expected_rates = ExpectedRates(
        trigger_rate=0.0, abstention_rate=0.0, skip_rate=0.0, tokens_per_text=5, texts=200
    )

    def with_overrides(self, overrides):
        return self

    def for_batch(self, texts):
        return self

    def __reduce__(self):
        from tests.jobs.stand_in import arrive  # By this name a worker finds it, which `__main__` is not.

        return arrive, (self.fingerprint, os.environ.get("MARKS"))


class Classifier:
    """It reflects on questions, and abstains where they have two marks."""

    labels = LABELS

    def __init__(self, fitted):
        self.config = fitted.config

    async def __aenter__(self):
        return self

    async def aclose(self):
        pass

    def _without_fast_lane(self):
        return self

    async def classify(self, text):
        self.meet(text)
        label, reflected = label_of(text), "?" in text
        return Prediction(
            label=label,
            confidence=0.5,
            probabilities=dict.fromkeys(LABELS, 0.25) | {label: 0.5},
            uncertainty=-1.5,
            reflected=reflected,
            first_label=label,
            neighbors=(Neighbor("an example", label, 0.75),) if reflected else (),
            abstained="??" in text,
            truncated=False,
            tokens=len(text.split()),
        )

    def meet(self, text):
        """Where a test counts texts, or makes them fail."""


def install(set_attribute):
    set_attribute(folder, "read_folder", Fitted)
    set_attribute(answering, "Classifier", Classifier)


def arrive(fingerprint, marks):
    """How the stand-in gets to a Ray worker, where it leaves marks in a folder and obeys two texts."""

    def meet(self, text):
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

    install(setattr)
    Classifier.meet = meet
    return Fitted(fingerprint)


def _stop_at(name, point, number="1"):
    passes = count(1)

    def reach(here):
        if here == point and next(passes) == int(number):
            os.kill(os.getpid(), getattr(signal, name))

    def audit(event, arguments):
        if event == "os.rename" and str(arguments[0]).endswith("-partial"):
            reach("rename")
        if event == "os.remove" and str(arguments[0]).endswith("-job"):
            reach("tidy")

    count_row = Summary.count
    Classifier.meet = lambda self, text: reach("score")
    Summary.count = lambda self, answer: reach("write") or count_row(self, answer)
    sys.addaudithook(audit)


if __name__ == "__main__":
    install(setattr)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits "ignore".
    if stop := os.environ.get("STOP"):
        _stop_at(*stop.split(","))
    sys.exit(main())
