"""`Head.probabilities` as ONNX operators, so that model.onnx classifies without ucpof."""

from collections import Counter

import numpy as np
import onnx

from ucpof.export.graph import Graph
from ucpof.export.tokenizer import START, Spellings
from ucpof.model.head import MAX_FLATTENING, Head, MultiLabelHead
from ucpof.model.onnx_encoder import INPUTS, OUTPUTS
from ucpof.scoring.calibration import Calibration
from ucpof.scoring.decision import MIN_NO_LABEL

PROBABILITIES = "probabilities"


def add_head(model: onnx.ModelProto, head: Head, spellings: Spellings, calibration: Calibration) -> None:
    """The probabilities become the model's first output."""
    graph, count = Graph(model, "head"), len(head.counts) + head.answers_no_label
    parts = [(OUTPUTS[0], head.weights.T)]
    if head.leading_weights.size:
        parts.append((OUTPUTS[1], head.leading_weights.T))
    if spellings.links:
        parts.append((_tf_idf(graph, head, spellings), head.term_weights))
    features = graph("Concat", *(name for name, _ in parts), axis=1)
    weights = np.concatenate([matrix for _, matrix in parts])
    logits = graph("Gemm", features, weights.astype(float), head.bias.astype(float))

    temperature = float(calibration.temperature)
    if isinstance(head, MultiLabelHead):
        offsets = np.array((calibration.cutoff and calibration.cutoff.offsets) or 0.0)
        graph("Sigmoid", graph("Add", graph("Div", logits, temperature), offsets), output=PROBABILITIES)
    else:
        _add_softmax(graph, head, logits, temperature)
    output = onnx.helper.make_tensor_value_info(PROBABILITIES, onnx.TensorProto.FLOAT, ["texts", count])
    model.graph.output.insert(0, output)


def _add_softmax(graph: Graph, head: Head, scores: str, temperature: float) -> None:
    count = len(head.counts)
    logits = graph("Slice", scores, [0], [count], [1])
    low, middle = head.similarity_quantiles
    similarity = graph("ReduceMax", graph("Gemm", OUTPUTS[0], head.centroids, transB=1), [1])
    shortfall = graph("Div", graph("Sub", low, similarity), 2 * max(middle - low, 0.01))
    flattened = graph("Mul", logits, graph("Sub", 1.0, graph("Clip", shortfall, 0.0, MAX_FLATTENING)))
    floor = (head.counts == 0) / count
    probabilities = graph("Add", graph("Mul", graph("Softmax", flattened), 1 - floor.sum()), floor)

    if len(head.bias) > count:
        rest = graph("Slice", graph("Softmax", scores), [count], [count + 1], [1])
        probabilities = graph("Mul", probabilities, graph("Sub", 1.0, rest))
        probabilities = (
            graph("Add", probabilities, graph("Div", rest, float(count)))
            if head.spreads_no_label
            else graph("Concat", probabilities, graph("Max", rest, MIN_NO_LABEL), axis=1)
        )
    logarithms = graph("Log", graph("Max", probabilities, 1e-30))
    graph("Softmax", graph("Div", logarithms, temperature), output=PROBABILITIES)


def _tf_idf(graph: Graph, head: Head, spellings: Spellings) -> str:
    """`model.head.tf_idf` of each text, with a column for each of the head's terms."""
    ids, mask = INPUTS

    def onward(rows: str, start: int) -> str:
        return graph("Slice", rows, [start], [np.iinfo(np.int64).max], [1])

    joins = graph(
        "Mul",
        graph("Cast", graph("Gather", spellings.joins.astype(np.int8), ids), to=onnx.TensorProto.INT64),
        mask,
    )
    symbols = graph("Add", graph("Mul", ids, 2), graph("Pad", onward(joins, 1), [0, 0, 0, 1]))
    symbols = graph("Where", graph("Equal", mask, 1), symbols, START - 1)
    symbols = graph("Pad", onward(symbols, spellings.skipped), [0, 1, 0, 0], START)

    places = {ngram: at for at, ngram in enumerate(dict.fromkeys(ngram for ngram, _ in spellings.links))}
    sizes = Counter(map(len, places))
    found = graph(
        "TfIdfVectorizer",
        symbols,
        mode="TF",
        min_gram_length=1,
        max_gram_length=max(sizes),
        max_skip_count=0,
        pool_int64s=[symbol for ngram in places for symbol in ngram],
        ngram_counts=np.cumsum([size * sizes[size] for size in range(max(sizes))]).tolist(),
        ngram_indexes=list(places.values()),
    )
    found = graph("Gather", found, [places[ngram] for ngram, _ in spellings.links], axis=1)
    terms = graph("Expand", [term for _, term in spellings.links], graph("Shape", found))
    zeros = graph("ConstantOfShape", graph("Concat", graph("Shape", ids, end=1), [len(head.terms)], axis=0))
    counts = graph("ScatterElements", zeros, terms, found, axis=1, reduction="add")
    tf = graph("Add", graph("Sign", counts), graph("Log", graph("Max", counts, 1.0)))
    values = graph("Mul", tf, head.idf)
    return graph("Div", values, graph("Max", graph("ReduceL2", values, [1]), 1e-12))
