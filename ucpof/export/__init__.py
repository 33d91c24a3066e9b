"""Writes a classifier without its language model, for ONNX Runtime."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ucpof.classifier import Classifier
from ucpof.errors import FolderError
from ucpof.model.onnx_encoder import import_runtime
from ucpof.storage.folder import Destination
from ucpof.system.extras import import_extra
from ucpof.system.progress import Progress, quiet


async def export_classifier(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    int8: bool = False,
    with_examples: bool = False,
    overwrite: bool = False,
    overrides: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> Classifier:
    """Save in `out` a copy of the classifier in `folder` that runs without torch, and return it.

    It holds none of the user's texts, or `with_examples` only the examples, for `explain` to show.
    """
    from ucpof.export.rules import without_llm

    source = Classifier.load(folder, overrides).fitted
    alone = without_llm(source)
    if Path(out).expanduser().resolve() == Path(folder).expanduser().resolve():
        raise FolderError(
            "An export cannot be refitted, so it may not replace its source. Choose another folder."
        )
    destination = Destination.claim(out, overwrite=overwrite)
    import_runtime()
    for module in ("onnx", "onnxscript"):
        import_extra(module, "onnx")
    from ucpof.export.exporting import export

    exported = Classifier(
        await export(source, alone, int8=int8, with_examples=with_examples, progress=progress or quiet)
    )
    exported.save(destination)
    return exported
