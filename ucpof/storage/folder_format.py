"""A fitted classifier as the bytes of its files, and back. docs/saved-files.md describes them."""

import codecs
import hashlib
import io
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from pydantic_core import from_json

from ucpof.model.embedder import FineTunedWeights
from ucpof.model.onnx_encoder import MODEL_FILE, ExportedEmbedder
from ucpof.storage.migrations import Header, check_header, explain, upgrade_folder
from ucpof.storage.schemas import EXAMPLE_ARRAYS, EXAMPLES, FOLDER, PRIOR_ARRAYS
from ucpof.training.fitted import Fitted

MANIFEST = "classifier.json"
# A part is named by its checksum, so a new one never touches a file that the old manifest lists.
PART = re.compile(r"^[a-z_]+-([0-9a-f]{16})\.(json|npy|safetensors|onnx|bin)$")
# Other programs read these parts of an export, so they take a plain name once the manifest is saved.
_PLAIN = {"model": MODEL_FILE, "tokenizer": "tokenizer.json"}
_EXPORTED = {"model": "onnx", "tokenizer": "json", "outline": "bin"}

_HEADER = Header(format="ucpof-classifier", version=max(FOLDER))


class _Contents(Header):
    """The manifest's outer keys, which all versions share."""

    embedder_precision: Literal["float32"] = "float32"
    files: dict[str, Annotated[str, Field(pattern=PART.pattern)]]
    classifier: Any


def plain_name(name: str) -> str:
    """What the file of this name is called in the end."""
    return _PLAIN.get(name.partition("-")[0], name)


def plain_files(manifest: bytes) -> list[str]:
    """The plain names that a manifest claims, even a damaged one. Any other such file is the user's."""
    return [
        name for part, name in _PLAIN.items() if re.search(rf'"{part}-[0-9a-f]{{16}}\.'.encode(), manifest)
    ]


def encode(fitted: Fitted) -> dict[str, bytes]:
    """Each file's name and content, the manifest last."""
    schemas = FOLDER[_HEADER.version]
    contents = {
        (part, "json"): schemas[part].model_validate(value).model_dump_json(by_alias=True).encode()
        for part, value in {
            "judge": fitted.scorer,
            "traces": fitted.trace_set,
            "history": fitted.history,
            "other_texts": fitted.other_texts,
        }.items()
    }
    contents["examples", "json"] = EXAMPLES.dump_json(EXAMPLES.validate_python(fitted.examples))
    for owner, arrays in ((fitted, EXAMPLE_ARRAYS), (fitted.prior, PRIOR_ARRAYS)):
        for attribute, part in arrays.items():
            np.save(buffer := io.BytesIO(), getattr(owner, attribute), allow_pickle=False)
            contents[part, "npy"] = buffer.getvalue()
    if fitted.tuned:
        contents["embedder", "safetensors"] = fitted.tuned.content
    if fitted.exported:
        contents |= {(part, suffix): getattr(fitted.exported, part) for part, suffix in _EXPORTED.items()}
    names = {part: f"{part}-{_checksum(content)}.{suffix}" for (part, suffix), content in contents.items()}
    classifier = schemas["classifier"].model_validate(fitted)
    manifest = _Contents(**dict(_HEADER), files=names, classifier=classifier)
    files = {names[part]: content for (part, _), content in contents.items()}
    return files | {MANIFEST: manifest.model_dump_json(indent=1, by_alias=True).encode() + b"\n"}


def decode(read: Callable[[str], bytes]) -> Fitted:
    """Raises a ValueError whose message goes on from the folder's name."""
    content = read(MANIFEST).removeprefix(codecs.BOM_UTF8)
    check_header(content, _HEADER, MANIFEST)
    try:
        contents = _Contents.model_validate_json(content)
        parts = {part: _parse(name, read(name)) for part, name in contents.files.items()}
        parts = upgrade_folder(parts | {"classifier": contents.classifier}, contents.version)
        is_export = any(part in parts for part in _EXPORTED)
        fitted = Fitted(
            **vars(parts["classifier"]),
            **{attribute: parts[part] for attribute, part in EXAMPLE_ARRAYS.items()},
            scorer=parts["judge"],
            trace_set=parts["traces"],
            history=parts["history"],
            other_texts=parts["other_texts"],
            tuned=parts.get("embedder"),
            exported=ExportedEmbedder(*(parts[part] for part in _EXPORTED)) if is_export else None,
            examples=tuple(example.build() for example in EXAMPLES.validate_python(parts["examples"])),
            prior=parts["judge"].task.prior_type(
                **{attribute: parts[part] for attribute, part in PRIOR_ARRAYS.items()}
            ),
        )
        _check_consistent(fitted)
    except (ValueError, EOFError, KeyError) as error:
        cause = f"{MANIFEST} lists no {error} file" if isinstance(error, KeyError) else explain(error)
        raise ValueError(f"is damaged: {cause}. Restore it from a copy, or fit again") from None
    return fitted


def _parse(name: str, content: bytes) -> Any:
    if _checksum(content) not in name:
        raise ValueError(f"{plain_name(name)} was cut short or changed")
    if name.partition("-")[0] in _EXPORTED:
        return content
    if name.endswith(".safetensors"):
        return FineTunedWeights(content)
    if name.endswith(".json"):
        return from_json(content)
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _check_consistent(fitted: Fitted) -> None:
    if fitted.model is None and fitted.policy.fast_lane != 0:
        raise ValueError(f"{MANIFEST} names no language model, and needs one")
    count = len(fitted.labels)
    if tuple(spec.label for spec in fitted.labels) != fitted.scorer.labels or len(fitted.prior.bias) != count:
        raise ValueError(f"the labels in {MANIFEST} are not those that were fitted")
    count += len(fitted.prompts.canaries)
    known = all(
        code >= 0 and max(fitted.task.positions(code), default=0) < count
        for code in {example.label for example in (*fitted.examples, *fitted.shots)}
    )
    known &= not fitted.policy.cutoff or len(fitted.policy.cutoff.offsets) in (0, count)
    pairs = (fitted.vectors, fitted.prior.weights), (fitted.leading_features, fitted.prior.leading_weights)
    known &= len(fitted.unlabelled_vectors) in (0, len(fitted.other_texts.unlabelled))
    if not known or any(rows.shape != (len(fitted.examples), weights.shape[-1]) for rows, weights in pairs):
        raise ValueError("its files do not belong together")
