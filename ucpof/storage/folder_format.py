"""A fitted classifier as the bytes of its files, and back. docs/saved-files.md describes them."""

import codecs
import hashlib
import io
import re
from collections.abc import Callable
from dataclasses import fields
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from ucpof.data.examples import Example
from ucpof.features.prior import Prior
from ucpof.state.fitted import Fitted, Manifest
from ucpof.state.scorer import Scorer
from ucpof.state.trace_set import TraceSet
from ucpof.storage.header import Header, check_header, explain

MANIFEST = "classifier.json"
# A part is named by its checksum, so a new one never touches a file that the old manifest lists.
PART = re.compile(r"^[a-z_]+-([0-9a-f]{16})\.(json|npy)$")

_HEADER = Header(format="ucpof-classifier", version=3)
_JSON_PARTS: dict[str, TypeAdapter[Any]] = {
    "judge": TypeAdapter(Scorer),
    "examples": TypeAdapter(tuple[Example, ...]),
    "traces": TypeAdapter(TraceSet),
}


class _Manifest(Header):
    embedder_precision: Literal["float32"] = "float32"
    files: dict[str, Annotated[str, Field(pattern=PART.pattern)]]
    classifier: Manifest


def encode(fitted: Fitted) -> dict[str, bytes]:
    """Each file's name and content, the manifest last."""
    values = {"judge": fitted.judge, "examples": fitted.examples, "traces": fitted.recording}
    contents = {(part, "json"): _JSON_PARTS[part].dump_json(value) for part, value in values.items()}
    for part, array in {"vectors": fitted.vectors, "openings": fitted.openings, **vars(fitted.prior)}.items():
        np.save(buffer := io.BytesIO(), array, allow_pickle=False)
        contents[part, "npy"] = buffer.getvalue()
    names = {part: f"{part}-{_checksum(content)}.{suffix}" for (part, suffix), content in contents.items()}
    profile = Manifest(**{field.name: getattr(fitted, field.name) for field in fields(Manifest)})
    manifest = _Manifest(**_HEADER.model_dump(), files=names, classifier=profile)
    files = {names[part]: content for (part, _), content in contents.items()}
    return files | {MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n"}


def decode(read: Callable[[str], bytes]) -> Fitted:
    """Raises a ValueError whose message goes on from the folder's name."""
    content = read(MANIFEST).removeprefix(codecs.BOM_UTF8)
    check_header(content, _HEADER, MANIFEST)
    try:
        manifest = _Manifest.model_validate_json(content)

        def part(name: str) -> bytes:
            if name not in manifest.files:
                raise ValueError(f"{MANIFEST} lists no {name} file")
            found = read(manifest.files[name])
            if _checksum(found) not in manifest.files[name]:
                raise ValueError(f"{manifest.files[name]} was cut short or changed")
            return found

        def array(name: str) -> NDArray[Any]:
            if manifest.version < 3 and name in ("openings", "opening_weights"):
                return np.zeros((len(examples), 0), np.float32)
            return np.lib.format.read_array(io.BytesIO(part(name)), allow_pickle=False)

        judge, examples, recording = (kind.validate_json(part(name)) for name, kind in _JSON_PARTS.items())
        prior = Prior(*(array(field.name) for field in fields(Prior)))
        fitted = Fitted(
            **vars(manifest.classifier),
            **{"judge": judge, "examples": examples, "recording": recording},
            vectors=array("vectors"),
            openings=array("openings"),
            prior=prior,
        )
        _check_consistent(fitted)
    except (ValueError, EOFError) as error:
        raise ValueError(f"is damaged: {explain(error)}. Restore it from a copy, or fit again") from None
    return fitted


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _check_consistent(fitted: Fitted) -> None:
    count = len(fitted.labels)
    if tuple(spec.label for spec in fitted.labels) != fitted.judge.labels or len(fitted.prior.bias) != count:
        raise ValueError(f"the labels in {MANIFEST} are not those that were fitted")
    known = all(0 <= example.label < count for example in (*fitted.examples, *fitted.shots))
    pairs = (fitted.vectors, fitted.prior.weights), (fitted.openings, fitted.prior.opening_weights)
    if not known or any(rows.shape != (len(fitted.examples), weights.shape[-1]) for rows, weights in pairs):
        raise ValueError("its files do not belong together")
