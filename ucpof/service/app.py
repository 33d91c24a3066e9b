"""The routes, and the steps that every request takes: access, admission, deadline, body, answer."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict, replace
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException

from ucpof.data.prediction import Prediction
from ucpof.inference.explanation import explain
from ucpof.inference.pipeline import Result
from ucpof.service.access import Access
from ucpof.service.body import read_body
from ucpof.service.errors import CLIENT_GONE, HttpError, as_http_error, unavailable
from ucpof.service.limits import Limits
from ucpof.service.log import TrafficLog
from ucpof.service.metrics import Metrics
from ucpof.service.openapi import declare_key, describe
from ucpof.service.reloader import Reloader
from ucpof.service.request_queue import RequestQueue
from ucpof.service.shapes import ClassifyReply, ExplainReply, InfoReply, PredictRequest, Score, TextsRequest
from ucpof.service.version import Version
from ucpof.system.concurrency import deadline

VERSION_HEADER = "X-Classifier-Version"

Body = TypeVar("Body", TextsRequest, PredictRequest)
Handler = Callable[[Request], Awaitable[Response]]


class Service:
    """While `draining` it is not ready, but answers. While `closing`, it also ends each connection."""

    def __init__(
        self, reloader: Reloader, limits: Limits, access: Access, log: TrafficLog | None = None
    ) -> None:
        self.reloader, self.access, self._log = reloader, access, log
        self.draining = self.closing = False
        self.last_deadline = 0.0
        self._limits, self._queue = limits, RequestQueue(reloader.serving, limits.timeout / 2)
        self._metrics = Metrics(self._queue, reloader)
        self.app = FastAPI(title="ucpof", version="1", redoc_url=None, lifespan=self._lifespan)
        self.app.add_exception_handler(HTTPException, self._no_route)
        self._add("/v1/classify", self.classify, ClassifyReply, TextsRequest)
        self._add("/v1/explain", self.explain, ExplainReply, TextsRequest)
        for path in ("/predict", "/"):
            self._add(path, self.predict, list[Score] | list[list[Score]], PredictRequest)
        self._add("/v1/info", self.info, InfoReply)
        self._add("/metrics", self.metrics, str)
        self._add("/health", self.health, dict[str, str], probe=True)
        self._add("/ready", self.ready, dict[str, str], probe=True)
        if self.access.needs_key:
            declare_key(self.app)

    async def classify(self, request: Request) -> Response:
        """One prediction a text, in order."""
        _, results, version = await self._run(request, TextsRequest)
        predictions = [self._shown(result.prediction).to_dict() for result in results]
        return _json({"predictions": predictions, "version": version.name}, version)

    async def explain(self, request: Request) -> Response:
        """Each prediction with what each step added to it, and the reasons."""
        _, results, version = await self._run(request, TextsRequest)
        pipeline, warning = version.pipeline, version.fitted.staleness
        found = [await explain(one, pipeline, warning) for one in results]
        if not self.access.show_examples:
            found = [
                replace(
                    one, prediction=self._shown(one.prediction), answer_examples=(), runner_up_examples=()
                )
                for one in found
            ]
        return _json({"explanations": [one.to_dict() for one in found], "version": version.name}, version)

    async def predict(self, request: Request) -> Response:
        """Every label's score, highest first, as Hugging Face's text-embeddings-inference gives them."""
        body, results, version = await self._run(request, PredictRequest)
        response = _json(body.reply([result.prediction for result in results]), version)
        response.headers["X-Confidence-Calibrated"] = str(version.info.calibrated).lower()
        return response

    async def info(self, _: Request) -> Response:
        """The classifier's labels and models, and the limits on a request."""
        version = await self.reloader.ready()
        info = version.info if self.access.show_examples else replace(version.info, summary="")
        own = {"version": version.name, "limits": asdict(self._limits), "held_back": self.reloader.held_back}
        return _json(info.to_dict() | own, version)

    async def metrics(self, _: Request) -> Response:
        """For Prometheus."""
        return Response(generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def health(self, _: Request) -> Response:
        """Answers as soon as the process listens."""
        return JSONResponse({"status": "ok"})

    async def ready(self, _: Request) -> Response:
        """Answers 200 once the models are open."""
        if self.draining:
            raise unavailable("The service is stopping.", "Unhealthy")
        if not self.reloader.current:
            failed = "The models could not be opened. /v1/info says why."
            raise unavailable(failed if self.reloader.failed else "The models are loading.", "Unhealthy")
        return JSONResponse({"status": "ok"})

    async def _run(self, request: Request, shape: type[Body]) -> tuple[Body, list[Result], Version]:
        """All texts of a request are checked before any is scored, and get the same version."""
        with self._queue.admit() as ticket:
            body = await read_body(request, shape, self._limits)
            async with _while_connected(request):
                with (await self.reloader.ready()).in_use() as version:
                    task = version.fitted.task
                    items = await asyncio.to_thread(list, body.items(task))  # HTML takes time to parse.
                    results = await self._queue.run(ticket, version.pipeline, items)
        predictions = [result.prediction for result in results]
        self._metrics.count_predictions(predictions, task.shares_labels)
        if self._log:
            await self._log.write(items, predictions, version.fitted, version.name)
        return body, results, version

    def _shown(self, prediction: Prediction) -> Prediction:
        return prediction if self.access.show_examples else replace(prediction, neighbors=())

    def _add(self, path: str, handler: Handler, reply: Any, body: Any = None, *, probe: bool = False) -> None:
        """A `probe` needs no key, and is not counted."""

        async def endpoint(request: Request) -> Response:
            began = time.monotonic()
            self.reloader.start()
            try:
                if not probe:
                    self.access.check(request)
                    self.last_deadline = began + self._limits.timeout
                async with deadline(self._limits.timeout):
                    response = await handler(request)
            except Exception as error:
                response = _error(as_http_error(error))
            if not probe:
                self._metrics.count_request(path, response.status_code, time.monotonic() - began)
            return self._with_headers(response)

        described = describe(reply, body, self.access.needs_key and not probe)
        self.app.add_api_route(
            path, endpoint, name=handler.__name__, description=handler.__doc__, **described
        )

    async def _no_route(self, _: Request, error: Exception) -> Response:
        assert isinstance(error, HTTPException)
        message = f"{error.detail}. /docs lists the routes."
        return self._with_headers(_error(HttpError(error.status_code, message, headers=error.headers)))

    def _with_headers(self, response: Response) -> Response:
        if self.reloader.current:
            response.headers.setdefault(VERSION_HEADER, self.reloader.current.name)
        if self.closing:
            response.headers["Connection"] = "close"
        return response

    @asynccontextmanager
    async def _lifespan(self, _: object) -> AsyncIterator[None]:
        self.reloader.start()
        try:
            yield
        finally:
            await self.reloader.aclose()


def _json(content: Any, version: Version) -> Response:
    return JSONResponse(content, headers={VERSION_HEADER: version.name})


def _error(error: HttpError) -> Response:
    return JSONResponse({"error": str(error), "error_type": error.kind}, error.status, error.headers)


@asynccontextmanager
async def _while_connected(request: Request) -> AsyncIterator[None]:
    """Cancels the work if the client goes away. The body must have been read."""

    async def watch(timer: asyncio.Timeout) -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass
        timer.reschedule(0)

    try:
        async with asyncio.timeout(None) as timer:
            watcher = asyncio.create_task(watch(timer))
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        if not timer.expired():
            raise
        raise HttpError(CLIENT_GONE, "The client went away.") from None
