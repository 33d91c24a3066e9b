"""Applies an edit to a classifier whose models are open, and may be answering texts meanwhile."""

from dataclasses import replace

from ucpof.inference.model_checks import open_embedder
from ucpof.inference.pipeline import Pipeline
from ucpof.labelling.editing import Edit, apply_edit
from ucpof.llm.backends import OpenBackend
from ucpof.llm.language_model import LanguageModel
from ucpof.system.progress import Progress


async def edited_pipeline(
    old: Pipeline, edit: Edit, progress: Progress, open_backend: OpenBackend
) -> Pipeline:
    """`old` keeps working. The two share their models and their limit, so close only the new one."""
    model: LanguageModel | None = None

    async def borrow_model() -> LanguageModel:
        nonlocal model
        model = (await old.passes()).model
        return model

    before, embedder = old.fitted, old.embedder or await open_embedder(old.fitted)
    fitted = await apply_edit(before, edit, before.config, progress, open_backend, embedder, borrow_model)
    new = await Pipeline.of(fitted, embedder if fitted.uses_embedder else None, model, open_backend)
    # No model was borrowed unless the prompts changed. Else whichever needs it first opens it for both.
    return replace(new, limiter=old.limiter, language_model=(new if model else old).language_model)
