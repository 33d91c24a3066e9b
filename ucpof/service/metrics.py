"""What Prometheus reads. Its label values come from the classifier and the routes, never from a request."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, InfoMetricFamily
from prometheus_client.registry import Collector

from ucpof.data.labels import NO_LABEL
from ucpof.data.prediction import Prediction
from ucpof.service.reloader import Reloader
from ucpof.service.request_queue import RequestQueue
from ucpof.system.printable import printable

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics(Collector):
    """It has a registry of its own, so that one process can serve several classifiers."""

    def __init__(self, queue: RequestQueue, reloader: Reloader) -> None:
        self._queue, self._reloader = queue, reloader
        self.registry = own = CollectorRegistry()
        self._seconds = Histogram(
            "ucpof_request_duration_seconds", "Answered requests.", ["path"], registry=own, buckets=_BUCKETS
        )
        self._errors = Counter(
            "ucpof_errors", "Refused or failed requests.", ["path", "status"], registry=own
        )
        self._predictions = Counter("ucpof_predictions", "Answered texts.", ["label", "route"], registry=own)
        self._tokens = Counter(
            "ucpof_model_tokens", "Tokens that the language model ran or billed.", registry=own
        )
        ProcessCollector(registry=own)
        own.register(self)

    def count_request(self, path: str, status: int, seconds: float) -> None:
        if status == 200:
            self._seconds.labels(path).observe(seconds)
        else:
            self._errors.labels(path, status).inc()

    def count_predictions(self, predictions: Iterable[Prediction], with_labels: bool) -> None:
        """In multiple choice a label is the user's text, and is left out. In multi-label, each counts."""
        for prediction in predictions:
            self._tokens.inc(prediction.tokens)
            labels = [prediction.label] if prediction.labels is None else prediction.labels or [NO_LABEL]
            for label in labels if with_labels else [""]:
                self._predictions.labels(printable(str(label)), _route(prediction)).inc()

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("ucpof_queue_requests", "Requests waiting or running.", self._queue.requests)
        yield GaugeMetricFamily("ucpof_queue_texts", "Texts waiting or running.", self._queue.texts)
        reloads = CounterMetricFamily("ucpof_reloads", "Finished reloads.", labels=["outcome"])
        for outcome, count in self._reloader.reloads.items():
            reloads.add_metric([outcome], count)
        yield reloads
        held_back = bool(self._reloader.held_back)
        yield GaugeMetricFamily("ucpof_held_back", "1 while the folder has lost its guarantee.", held_back)
        if version := self._reloader.current:
            yield InfoMetricFamily("ucpof_classifier", "The version in service.", {"version": version.name})


def _route(prediction: Prediction) -> str:
    if prediction.abstained:
        return "abstention"
    if prediction.uncertainty is None:
        return "fast_lane"
    return "reflection" if prediction.reflected else "first_pass"
