"""The alternatives, each as its own manual would have it used."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import peers
from benchmarks.compare.cells import FOREIGN, Cell, Result
from benchmarks.meters import now, peak_gb
from retrieval import Embedder
from retrieval.hub import locate
from ucpof.config.settings import EmbedderSettings
from ucpof.data.labels import resolve_labels
from ucpof.scoring.arrays import softmax
from ucpof.scoring.calibration import fit_temperature

_EMBEDDERS = {
    "MiniLM": "sentence-transformers/all-MiniLM-L6-v2",
    "E5": "intfloat/e5-small-v2",
    "E5-base": "intfloat/e5-base-v2",
}
_MULTILINGUAL = {
    "MiniLM": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "Granite": "ibm-granite/granite-embedding-107m-multilingual",
}
_NLI_MODEL = "facebook/bart-large-mnli"


def _embedder(cell: Cell) -> tuple[str, EmbedderSettings] | None:
    """The one that the system's name ends in. None where there is no such one for the task's language."""
    for name, model in (_MULTILINGUAL if cell.task in FOREIGN else _EMBEDDERS).items():
        if cell.system.endswith(name.lower()):
            return name, EmbedderSettings(name=model, prefix="query: " if name.startswith("E5") else "")
    return None


def on_embeddings(cell: Cell) -> dict[str, Result]:
    """E5's vectors lie so close together that a plain regression underfits, so they are standardised."""
    if not (chosen := _embedder(cell)):
        return {}
    (name, settings), examples, tests = chosen, cell.examples, cell.tests
    began = now()
    embedder = Embedder(settings.name, device=cell.device, prefix=settings.prefix)
    vectors, embedded = embedder.embed([row.text for row in examples]), now()
    queries = embedder.embed([row.text for row in tests])
    fit_seconds, seconds = embedded - began, now() - embedded

    regression = LogisticRegression(C=30, max_iter=1000)
    if name.startswith("E5"):  # The same penalty for each unit of length.
        regression = make_pipeline(StandardScaler(), regression.set_params(C=30 / vectors.shape[1]))
    began = now()
    regression.fit(vectors, [row.label for row in examples])
    fitted, probabilities = now(), regression.predict_proba(queries)
    costs = {"fit_seconds": fit_seconds + fitted - began, "seconds": seconds + now() - fitted}
    spare = regression.predict_proba(embedder.embed([row.text for row in cell.spare])) if cell.spare else ()
    result = _calibrated(cell, regression.classes_.tolist(), probabilities, spare, peak_gb=peak_gb(), **costs)
    return {f"Logistic regression, {name}": result}


def setfit(cell: Cell) -> dict[str, Result]:
    if not (chosen := _embedder(cell)):
        return {}
    name, settings = chosen
    labels, positions = np.unique([row.label for row in cell.examples], return_inverse=True)
    job = {
        "folder": str(locate(settings.name, None)[0]),
        "device": cell.device,
        "steps": cell.setfit_steps,
        "texts": [settings.prefix + row.text for row in cell.examples],
        "labels": positions.tolist(),
        "tests": [settings.prefix + row.text for row in cell.tests],
        "spare": [settings.prefix + row.text for row in cell.spare],
    }
    found = peers.ask("run_setfit", job, cell.runs)
    probabilities, spare = np.array(found.pop("probabilities")), np.array(found.pop("spare"))
    return {f"SetFit, {name}": _calibrated(cell, labels.tolist(), probabilities, spare, **found)}


def _calibrated(cell: Cell, labels: list, probabilities: np.ndarray, spare: np.ndarray, **costs) -> Result:
    """With a temperature fitted on spare training rows, which are more labels than ucpof gets."""
    temperature = 1.0
    if len(spare):
        truth = np.array([labels.index(row.label) for row in cell.spare])
        temperature = fit_temperature(np.log(spare + 1e-30), truth)
    scaled = softmax(np.log(probabilities + 1e-30) / temperature)
    return cell.result([labels[at] for at in scaled.argmax(1)], scaled.max(1), **costs)


def zero_shot(cell: Cell) -> dict[str, Result]:
    """It reads the text once for every label, and no example."""
    from transformers import pipeline

    specs = resolve_labels([], (row.label for row in cell.examples), {}, {})
    labels, texts = {spec.name: spec.label for spec in specs}, [row.text for row in cell.tests]
    began = now()
    classify = pipeline("zero-shot-classification", str(locate(_NLI_MODEL, None)[0]), device=cell.device)
    loaded = now()
    found = [classify(text, list(labels), batch_size=16) for text in texts]
    costs = {"fit_seconds": loaded - began, "seconds": now() - loaded, "peak_gb": peak_gb()}
    pairs = [(text, f"This example is {name}.") for text in texts for name in labels]
    tokens = sum(map(len, classify.tokenizer(pairs, truncation="only_first")["input_ids"])) / len(texts)
    answers, confidence = [labels[each["labels"][0]] for each in found], [each["scores"][0] for each in found]
    return {"Zero-shot pipeline": cell.result(answers, confidence, tokens=tokens, **costs)}
