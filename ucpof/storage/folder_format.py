"""A classifier's parts as the bytes of its files, and back. docs/reference/saved-files.md describes them."""

import codecs
import hashlib
import io
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import Field
from pydantic_core import from_json, to_json

from ucpof.storage.migrations import FOLDER, Header, Parts, check_header, explain, upgrade

Built = TypeVar("Built")

MANIFEST = "classifier.json"
# A part is named by its checksum, so a new one never touches a file that the old manifest lists.
PART = re.compile(r"^[a-z_]+-([0-9a-f]{16})\.(json|npy|safetensors|onnx|bin)$")
# Other programs read these parts of an export, so they take a plain name once the manifest is saved.
_PLAIN = {"model": "model.onnx", "tokenizer": "tokenizer.json"}
# The parts that are kept as bytes, with their suffixes. The others are arrays or plain JSON values.
_RAW = {"model": "onnx", "tokenizer": "json", "outline": "bin", "embedder": "safetensors"}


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


def part_names(manifest: bytes) -> list[str]:
    """Of the files that a manifest lists, even a damaged one."""
    return re.findall(r'"([a-z_]+-[0-9a-f]{16}\.[a-z]+)"', manifest.decode(errors="replace"))


def encode(parts: Parts) -> dict[str, bytes]:
    """Each file's name and content. The manifest comes last, and holds the part `classifier`."""
    names, files = {}, {}
    for part, value in parts.items():
        if isinstance(value, np.ndarray):
            np.save(buffer := io.BytesIO(), value, allow_pickle=False)
            content, suffix = buffer.getvalue(), "npy"
        elif part == "classifier":
            continue
        else:
            content, suffix = (value, _RAW[part]) if part in _RAW else (to_json(value), "json")
        names[part] = f"{part}-{_checksum(content)}.{suffix}"
        files[names[part]] = content
    manifest = _Contents(**dict(FOLDER), files=names, classifier=parts["classifier"])
    return files | {MANIFEST: manifest.model_dump_json(indent=1).encode() + b"\n"}


def decode(manifest: bytes, read: Callable[[str], bytes], build: Callable[[Parts], Built]) -> Built:
    """`build` gets the parts in the newest format. A ValueError's message goes on from the folder's name."""
    check_header(content := manifest.removeprefix(codecs.BOM_UTF8), FOLDER, MANIFEST)
    try:
        contents = _Contents.model_validate_json(content)
        parts = {part: _parse(name, read(name)) for part, name in contents.files.items()}
        return build(upgrade(parts | {"classifier": contents.classifier}, FOLDER, contents.version))
    except (ValueError, EOFError, KeyError, TypeError) as error:
        cause = f"{MANIFEST} lacks {error}" if isinstance(error, KeyError) else explain(error)
        raise ValueError(f"is damaged: {cause}. Restore it from a copy, or fit again") from None


def _parse(name: str, content: bytes) -> Any:
    if _checksum(content) not in name:
        raise ValueError(f"{plain_name(name)} was cut short or changed")
    if name.partition("-")[0] in _RAW:
        return content
    if name.endswith(".json"):
        return from_json(content)
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
