"""From a classifier to its export: trace the embedder, quantize, calibrate, add the head, and compare."""

import json
import random
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx

from ucpof.data.texts import normalize
from ucpof.errors import BackendError, InputError
from ucpof.export.body import trace_body
from ucpof.export.graph import pack
from ucpof.export.head import PROBABILITIES, add_head
from ucpof.export.int8 import quantize
from ucpof.export.rules import calibrated, what_is_lost, with_abstention
from ucpof.export.texts import without_texts
from ucpof.export.tokenizer import Spellings, export_tokenizer
from ucpof.model.embedder import START_ONLY, Embedded, Embedder
from ucpof.model.head import hash_terms
from ucpof.model.model import FittedEncoder
from ucpof.model.onnx_encoder import INPUTS, ExportedEmbedder, OnnxEncoder
from ucpof.scoring.arrays import Floats, Ints
from ucpof.system.progress import Progress
from ucpof.system.retrieval_package import first_line
from ucpof.system.threads import compute
from ucpof.training.fitted import Fitted, Speeds
from ucpof.training.summary import summarise

# One ONNX file holds 2 GiB, and the head needs some of that.
MAX_BYTES = 2_000_000_000
_COMPARED_TEXTS, _SPELLING_TEXTS = 500, 20_000
# Squared distances between unit vectors. In float32 they are under 1e-9, and in int8 mostly under 0.05.
_MAX_DISTANCE = {"float32": 1e-4, "int8": 0.2}


async def export(
    source: Fitted, alone: Fitted, *, int8: bool, with_examples: bool, progress: Progress
) -> Fitted:
    """`alone` is `without_llm(source)`. The result's summary says what the export lost."""
    precision, given = "int8" if int8 else "float32", _own_texts(source)
    texts = await compute(lambda: list(map(source.model.reader.read, given)))
    long = " ".join(texts)[:20_000]  # A graph may hold only for the lengths that it was traced with.
    original = await source.with_overrides({"embedder.device": "cpu"}).model.open_embedder()
    model, tokenizer = await compute(partial(_convert, original, source, int8))
    content = tokenizer.to_str().encode()
    before = await original.embed_all(
        texts, progress, "Embedding", leading=True, by_sentence=not source.task.has_one_answer
    )
    original.text = START_ONLY
    before += await original.embed([long])
    del original

    embedder = await Embedder.open(
        alone.config.embedder, exported=pack(model, content), text=alone.config.text
    )
    after = await embedder.embed_all(
        texts, progress, "Embedding", leading=True, by_sentence=not source.task.has_one_answer
    )
    speeds = Speeds(embedder.seconds / embedder.texts, student=source.speeds.student if source.speeds else 0)
    embedder.text = START_ONLY
    _check_reproduced(before, [*after, *await embedder.embed([long])], source, precision)
    embedder.text = alone.config.text
    fitted = await calibrated(alone, source, embedder, progress)
    del embedder

    spellings = Spellings.learn(tokenizer, _learnt_texts(source), source.model.head.terms)
    add_head(model, source.model.head, spellings, fitted.model.calibration)
    threshold = fitted.model.label_threshold
    metadata = {"labels": source.model.classes} | ({} if threshold is None else {"threshold": threshold})
    onnx.helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
    exported = pack(model, content)
    fitted = replace(fitted.with_model(encoder=FittedEncoder(exported=exported)), speeds=speeds).as_measured()
    fitted, notices = with_abstention(fitted, source)

    expected, answers = (_answers(fitted, texts, embedded) for embedded in (before[:-1], after))
    standalone = await compute(lambda: _standalone_probabilities(exported, tokenizer, given, progress))
    cutoff = fitted.model.calibration.cutoff
    plain = cutoff and replace(cutoff, offsets=())  # The graph has added those.
    standalone_answers = source.task.kind.decide(standalone[:, : len(source.labels)], 1.0, plain).answers
    examples = len({example.text for example in source.data.examples}.intersection(given))
    agreement = (
        f"Exported in {precision}, {len(exported.model) / 1e6:,.0f} MB. On {len(texts):,} of its own texts "
        f"({examples:,} of them examples), it gives the source's own label for "
        f"{np.mean(answers == expected):.1%}. Without ucpof, model.onnx gives the export's label for "
        f"{np.mean(standalone_answers == answers):.1%}."
    )
    if int8 and 2 * examples > len(texts):
        agreement += " A classifier is sure of its examples, so more labels will change on new texts."
    holds = "It holds your examples, and no other text." if with_examples else "It holds none of your texts."
    fitted = without_texts(fitted, with_examples=with_examples)
    fitted = replace(fitted, notes=(*fitted.notes, agreement, *what_is_lost(source), holds))
    return replace(fitted, summary="\n".join([summarise(fitted), *notices]))


def _convert(embedder: Embedder, source: Fitted, int8: bool) -> tuple[onnx.ModelProto, Any]:
    encoder, name = embedder.encoder, source.config.embedder.name
    if (size := 4 * sum(each.numel() for each in encoder.loaded.model.parameters())) > MAX_BYTES:
        raise InputError(
            f"The embedder {name!r} has {size / 1e9:.1f} GB of weights, and an ONNX file holds 2 GB, also on "
            "the way to int8. Fit with a smaller embedder.name."
        )
    try:
        tokenizer = export_tokenizer(encoder.loaded)
        model = trace_body(encoder, leading=source.model.head.leading_weights.size > 0)
    except Exception as error:  # An unusual architecture fails in many ways.
        versions = ", ".join(f"{each} {version(each)}" for each in ("torch", "transformers", "onnxscript"))
        raise BackendError(
            f"The embedder {name!r} cannot be converted to ONNX with {versions} "
            f"({first_line(error.__cause__ or error)}). Upgrade those, or fit with another embedder.name."
        ) from error
    if int8:
        quantize(model)
    return model, tokenizer


def _own_texts(source: Fitted) -> list[str]:
    """Examples come last: the classifier is sure of those, so they flatter an agreement."""
    shuffle, known = random.Random(source.config.seed), {example.text for example in source.data.examples}
    others = source.data.other_texts
    texts = {*known, *(each.text for each in source.trace_set.traces), *others.unlabelled}
    texts.update(each.text for each in others.sampled)
    ranked = sorted(sorted(texts), key=lambda text: (text in known, shuffle.random()))
    return ranked[:_COMPARED_TEXTS] or _learnt_texts(source)


def _learnt_texts(source: Fitted) -> list[str]:
    """Those that the head's terms came from."""
    texts = [words for spec in source.labels for words in (spec.name, spec.description) if words]
    texts += [example.text for example in source.data.examples]
    texts += [text for some in source.data.other_texts.learnt for text in some]
    sample = random.Random(source.config.seed).sample(texts, min(len(texts), _SPELLING_TEXTS))
    return [normalize(source.model.reader.read(text)) for text in sample]


def _check_reproduced(
    before: Sequence[Embedded], after: Sequence[Embedded], source: Fitted, precision: str
) -> None:
    distance = max(
        float(np.sum((new - old) ** 2))
        for one, other in zip(before, after, strict=True)
        for old, new in zip(one[:2], other[:2], strict=True)
        if new.size
    )
    if distance > _MAX_DISTANCE[precision]:
        advice = "Export without int8" if precision == "int8" else "Fit with another embedder.name"
        raise BackendError(
            f"In ONNX and {precision}, {source.config.embedder.name!r} gives other embeddings than in torch "
            f"(a cosine of {1 - distance / 2:.4f}), so nothing was saved. {advice}."
        )


def _answers(source: Fitted, texts: Sequence[str], embedded: Sequence[Embedded]) -> Ints:
    rows = zip(embedded, map(hash_terms, map(normalize, texts)), strict=True)
    prior = np.array(
        [source.model.head.probabilities(e.vector, e.leading, terms, e.part_features()) for e, terms in rows]
    )
    return source.task.kind.decide(
        prior, source.model.calibration.temperature, source.model.calibration.cutoff
    ).answers


def _standalone_probabilities(
    exported: ExportedEmbedder, tokenizer: Any, texts: Sequence[str], progress: Progress
) -> Floats:
    session, answers = OnnxEncoder(exported).session, list[Floats]()
    for text in texts:
        progress("Checking", len(answers), len(texts))
        encoding = tokenizer.encode(text)
        inputs = np.array([[encoding.ids], [encoding.attention_mask]], np.int64)
        answers.append(session.run([PROBABILITIES], dict(zip(INPUTS, inputs, strict=True)))[0][0])
    progress("Checking", len(texts), len(texts))
    return np.array(answers)
