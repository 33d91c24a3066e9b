"""The page's routes. All but the upload are plain functions, which FastAPI runs on threads."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import anyio
from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, ValidationError
from starlette.exceptions import HTTPException as AnyHttpError
from starlette.requests import ClientDisconnect

from ucpof import Classifier, InputError, LabelSpec, UcpofError
from ucpof.data.labels import as_label, label_key, resolve_labels
from ucpof.system import blocking
from ucpof.tables import write_table
from ucpof.web import search, views
from ucpof.web.access import UPLOAD, Access
from ucpof.web.actions import ACTIONS
from ucpof.web.actions.start import Read
from ucpof.web.journal import Mark
from ucpof.web.session import Session
from ucpof.web.tasks import explained
from ucpof.web.workspace import check_size

_STATIC = Path(__file__).with_name("static")
# Not left to the system, which on Windows may call a script plain text.
_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {each.relative_to(_STATIC).as_posix(): each for each in _STATIC.rglob("*") if each.suffix in _TYPES}
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _session(request: Request, x_folder: Annotated[str | None, Header()] = None) -> Session:
    session: Session = request.app.state.session
    if x_folder not in (None, views.folder_id(session)):
        raise HTTPException(409, "Another folder is open at this address now. Reload to work on that one.")
    return session


Opened = Annotated[Session, Depends(_session)]
routes = APIRouter()


class Declared(BaseModel):
    label: str
    description: str = ""


class Start(BaseModel):
    labels: list[Declared]
    multi_label: bool = False


class Examples(BaseModel):
    """Each text's labels under its key: none if it fits none, and null to take them back."""

    labels: dict[str, list[str] | None]
    new: bool = False


class RandomRow(BaseModel):
    """One at a time, since a guarantee rests on a person having read each."""

    key: str
    labels: list[str] | None


class Marking(BaseModel):
    """Without `keys`, it is for all that have the mark."""

    mark: Mark
    keys: list[str] | None = None
    on: bool


class Search(BaseModel):
    """`like` is the key of a text that takes the query's place."""

    query: str = Field(default="", max_length=2000)
    by: Literal["words", "likeness"] = "words"
    like: str | None = None
    label: str | None = None
    unlabelled: bool = False


class Goal(BaseModel):
    max_error: float = Field(gt=0, lt=1)


class Text(BaseModel):
    text: str


@routes.get("/api/state")
def state(session: Opened) -> Response:
    return _json(views.state(session))


@routes.get("/api/cards")
def cards(session: Opened, shown: str = "") -> Response:
    return _json(views.cards(session, shown))


@routes.get("/api/texts/{key}")
def whole_text(session: Opened, key: str) -> Response:
    return _json(views.whole_text(session, key))


@routes.get("/api/fixes")
def fixes(session: Opened) -> Response:
    return _json(views.fixes(session))


@routes.post(UPLOAD)
async def upload(session: Opened, request: Request, name: str) -> Response:
    check_size(name, int(request.headers.get("content-length", 0)))
    session.tasks.check_idle()
    body = request.stream()

    async def next_chunk() -> bytes | None:
        try:
            return await anext(body, None)
        except ClientDisconnect:
            raise InputError(f"{name} did not arrive whole. Choose it again.") from None

    def chunks() -> Iterator[bytes]:
        while (chunk := anyio.from_thread.run(next_chunk)) is not None:
            yield chunk

    await anyio.to_thread.run_sync(session.workspace.offer, name, chunks())
    return _json(asdict(Read().start(session)))


@routes.post("/api/file/confirm")
def confirm_file(session: Opened) -> Response:
    session.tasks.check_idle()
    session.workspace.confirm()
    return _json({})


@routes.post("/api/file/discard")
def discard_file(session: Opened) -> Response:
    session.tasks.check_idle()
    session.workspace.offered = session.workspace.draft = None
    return _json({})


@routes.post("/api/start")
def start(session: Opened, body: Start) -> Response:
    if session.workspace.has_labels:
        raise InputError("The labels have been chosen already. Change them under Fix.")
    specs = [LabelSpec(each.label.strip(), description=each.description) for each in body.labels]
    keys = [label_key(spec.label) for spec in specs]
    if twice := next((spec for at, spec in enumerate(specs) if keys.index(keys[at]) < at), None):
        raise InputError(f"The label {twice.label!r} is listed twice. Remove one, or rename it.")
    labels = [{"label": s.label, "description": s.description} for s in resolve_labels(specs, (), {}, {})]
    session.workspace.journal.note("multi_label", body.multi_label)
    session.workspace.journal.note("labels", labels)
    return _json({})


@routes.post("/api/examples")
def label_examples(session: Opened, body: Examples) -> Response:
    session.workspace.label("example", body.labels, body.new)
    return _json({})


@routes.post("/api/random")
def label_random_row(session: Opened, body: RandomRow) -> Response:
    session.workspace.label("random", {body.key: body.labels})
    return _json({})


@routes.post("/api/marks")
def mark(session: Opened, body: Marking) -> Response:
    journal = session.workspace.journal
    journal.mark(body.mark, journal.marked(body.mark) if body.keys is None else body.keys, body.on)
    return _json({})


@routes.post("/api/restore")
def restore_set_aside(session: Opened) -> Response:
    """A held-out text stays held out."""
    ledger = session.workspace.ledger()
    aside = {key: each.labels for key, each in ledger.set_aside.items()}
    session.workspace.label("random", {key: own for key, own in aside.items() if not ledger.may_learn(key)})
    session.workspace.label("example", {key: own for key, own in aside.items() if ledger.may_learn(key)})
    return _json({})


@routes.post("/api/goal")
def set_goal(session: Opened, body: Goal) -> Response:
    session.workspace.journal.note("goal", body.max_error)
    return _json({})


@routes.post("/api/search")
def find(session: Opened, body: Search) -> Response:
    ledger = session.workspace.ledger()
    texts = search.searchable(ledger, body.label, body.unlabelled)
    query = views.whole_text(session, body.like)["original"] if body.like else body.query
    if by_likeness := bool(query.strip() and (body.like or body.by == "likeness")):
        found = search.by_likeness(query, texts, _classifier(session), session.learner.candidates)
    else:
        found = search.by_words(query, texts)
    rows = [views.row(ledger, key) for key in found.keys]
    return _json({"rows": rows, "total": found.total, "among": len(texts), "by_likeness": by_likeness})


@routes.post("/api/explain")
def explain(session: Opened, body: Text) -> Response:
    return _json(blocking.wait(_classifier(session).explain(body.text)).to_dict())


@routes.post("/api/export")
def export_labels(session: Opened) -> Response:
    ledger, out = session.workspace.ledger(), session.workspace.output("labels.csv")
    rows = [
        {"text": each.text, "label": as_label(session.learner.target(each.labels, ledger)), "used_to": use}
        for use, texts in (("learn", ledger.examples), ("measure", ledger.random))
        for each in texts.values()
    ]
    write_table(out, ["text", "label", "used_to"], rows, overwrite=True)
    return _json({"link": session.workspace.link(out)})


@routes.post("/api/tasks/{name}")
def start_task(session: Opened, name: str, body: dict[str, Any]) -> Response:
    if name not in ACTIONS:
        raise HTTPException(404, "There is no such action.")
    if name != Read.kind and not session.workspace.file:
        raise InputError("No file is open yet. Choose one first.")
    return _json(asdict(ACTIONS[name].model_validate(body).start(session)))


@routes.post("/api/cancel")
def cancel_task(session: Opened) -> Response:
    session.tasks.cancel()
    return _json({})


@routes.get("/api/results/{name}")
def result(session: Opened, name: str) -> Response:
    return _json(session.tasks.results.get(name))


@routes.get("/results/{secret}")
def download(session: Opened, secret: str) -> Response:
    if not ((path := session.workspace.downloads.get(secret)) and path.is_file()):
        raise HTTPException(404, "This link has expired. Make the result again on the page.")
    if path.suffix == ".html":
        return FileResponse(path, media_type="text/html", headers={"Content-Security-Policy": _REPORT_POLICY})
    return FileResponse(path, media_type="application/octet-stream", filename=path.name)


@routes.get("/{name:path}")
def static(name: str) -> Response:
    if not (path := _FILES.get(name or "index.html")):
        raise HTTPException(404, "There is nothing at this address.")
    return Response(path.read_bytes(), media_type=_TYPES[path.suffix])


def _classifier(session: Session) -> Classifier:
    if not session.workspace.classifier:
        raise InputError("The classifier is still getting ready. Try again in a moment.")
    return session.workspace.classifier


def _json(value: Any, status: int = 200) -> Response:
    """In ASCII, since a table's cell need not be valid Unicode."""
    return Response(json.dumps(value, allow_nan=False), status, media_type="application/json")


def _failure(_: Request, error: Exception) -> Response:
    """With 400 the page gives a request up, and with 500 or more it keeps a label and tries again."""
    if isinstance(error, AnyHttpError):
        return _json({"error": error.detail}, error.status_code)
    if isinstance(error, RequestValidationError | ValidationError):
        first = error.errors()[0]
        return _json({"error": f"{'.'.join(map(str, first['loc'][-2:]))}: {first['msg']}."}, 400)
    return _json({"error": explained(error)}, 400 if isinstance(error, InputError) else 500)


def create_app(session: Session, key: str) -> Access:
    app = FastAPI(openapi_url=None)
    app.state.session = session
    app.include_router(routes)
    for kind in AnyHttpError, RequestValidationError, ValidationError, UcpofError, Exception:
        app.add_exception_handler(kind, _failure)
    return Access(app, key)
