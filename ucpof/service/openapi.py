"""Describes the routes to FastAPI. They read their own bodies, so it cannot find that out by itself."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel

from ucpof.service.errors import ErrorReply

_BAD_BODY = {
    400: "The body is not JSON.",
    413: "The body is too large, or has too many texts.",
    422: "A field or a text cannot be used. The message names its position.",
    429: "The service is overloaded. Retry-After says how many seconds to wait.",
}
_NO_ANSWER = {503: "The models are not open, or fail.", 504: "The deadline has passed."}
_NO_KEY = {401: "The key is missing or wrong."}
_NOT_LOCAL = {403: "The Host or Origin header names another machine."}
_SCHEME = "key"


def describe(reply: Any, body: type[BaseModel] | None, needs_key: bool) -> dict[str, Any]:
    """Arguments for `add_api_route`. A `reply` of `str` is plain text."""
    errors = _NO_ANSWER | (_BAD_BODY if body else {}) | (_NO_KEY if needs_key else _NOT_LOCAL)
    responses: dict[int, Any] = {
        status: {"model": ErrorReply, "description": meaning} for status, meaning in sorted(errors.items())
    }
    responses[200] = {"content": {"text/plain": {}}} if reply is str else {"model": reply}
    extra: dict[str, Any] = {"security": [{_SCHEME: []}]} if needs_key else {}
    if body:
        content = {"application/json": {"schema": body.model_json_schema()}}
        extra["requestBody"] = {"required": True, "content": content}
    return {"methods": ["POST" if body else "GET"], "responses": responses, "openapi_extra": extra}


def declare_key(app: FastAPI) -> None:
    """FastAPI's own way is a dependency, which it would solve for every request."""
    generate = app.openapi

    def with_scheme() -> dict[str, Any]:
        document = generate()
        document["components"]["securitySchemes"] = {_SCHEME: {"type": "http", "scheme": "bearer"}}
        return document

    app.openapi = with_scheme  # type: ignore[method-assign]
