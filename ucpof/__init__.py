"""Sort texts into your own labels with a language model and a few examples.

The names here are the public API. Every module below is private, and loads on first use.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING

from ucpof.errors import (
    BackendError,
    ConfigError,
    DeadlineError,
    FolderError,
    InputError,
    OverloadedError,
    ScoringError,
    SetupError,
    UcpofError,
)

if TYPE_CHECKING:
    from ucpof.audit.running import audit_b_score, audit_calidist
    from ucpof.classifier import Classifier
    from ucpof.config import Config
    from ucpof.data.labels import LabelSpec
    from ucpof.data.prediction import Neighbor, Prediction
    from ucpof.estimator import UcpofClassifier
    from ucpof.fitting.trade_off import TradeOff
    from ucpof.fitting.tuning import Tuning, tune
    from ucpof.jobs.ray_callable import ray_classifier
    from ucpof.storage.traces import Traces

__all__ = [
    "BackendError",
    "Classifier",
    "Config",
    "ConfigError",
    "DeadlineError",
    "FolderError",
    "InputError",
    "LabelSpec",
    "Neighbor",
    "OverloadedError",
    "Prediction",
    "ScoringError",
    "SetupError",
    "Traces",
    "TradeOff",
    "Tuning",
    "UcpofClassifier",
    "UcpofError",
    "audit_b_score",
    "audit_calidist",
    "ray_classifier",
    "tune",
]

_MODULES = {
    "Classifier": "classifier",
    "Config": "config",
    "LabelSpec": "data.labels",
    "Neighbor": "data.prediction",
    "Prediction": "data.prediction",
    "Traces": "storage.traces",
    "TradeOff": "fitting.trade_off",
    "Tuning": "fitting.tuning",
    "UcpofClassifier": "estimator",
    "audit_b_score": "audit.running",
    "audit_calidist": "audit.running",
    "ray_classifier": "jobs.ray_callable",
    "tune": "fitting.tuning",
}

logging.getLogger(__name__).addHandler(logging.NullHandler())

if not TYPE_CHECKING:  # Type checkers would take any misspelt name for valid.

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'ucpof' has no attribute {name!r}")
        return getattr(import_module(f"ucpof.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
