"""What a server says of the models that it serves."""

from pydantic import BaseModel, PositiveInt

from ucpof.backends.servers.connection import Connection
from ucpof.backends.servers.replies import UnusableError, quote
from ucpof.errors import BackendError


class _Meta(BaseModel):
    n_ctx: PositiveInt | None = None


class Listed(BaseModel):
    id: str
    owned_by: str | None = None
    root: str | None = None
    max_model_len: PositiveInt | None = None
    meta: _Meta | None = None

    @property
    def context(self) -> int | None:
        return self.max_model_len or (self.meta.n_ctx if self.meta else None)


class _Listing(BaseModel):
    data: list[Listed] | None


async def list_models(connection: Connection) -> list[Listed]:
    try:
        return (await connection.call("/v1/models", _Listing)).data or []
    except UnusableError:
        raise BackendError(f"{connection.root} gives no list of models. Check model.url.") from None


def choose_model(models: list[Listed], name: str, root: str) -> Listed:
    """The one with that name, or the only one: a server often knows its model by another."""
    named = [model for model in models if model.id == name] or [m for m in models if m.root == name]
    if named or len(models) == 1:
        return (named or models)[0]
    served = quote(", ".join(model.id for model in models)) or "none"
    raise BackendError(
        f"The server at {root} does not serve {name!r}. It has {served}. "
        "Set model.name to one of them, and model.path to its Hugging Face name or its tokenizer's folder."
    )
