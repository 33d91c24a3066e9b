"""Leaves the user's texts out of an export, so that it can be shared."""

from dataclasses import replace

from ucpof.training.data import Omitted, TrainingData
from ucpof.training.fitted import Fitted
from ucpof.training.summary import without_quotes


def without_texts(fitted: Fitted, *, with_examples: bool) -> Fitted:
    """Their hashes stay, so that none of them can later pass for a new validation row."""
    data = fitted.data
    omitted = Omitted(
        labels=() if with_examples else tuple(sorted(each.label for each in data.examples)),
        out_of_scope=len(data.other_texts.out_of_scope),
        learnt=tuple(sorted(data.learnt)),
        others=tuple(sorted(fitted.seen - data.learnt)),
    )
    kept = TrainingData(omitted=omitted)
    if with_examples:
        kept = replace(
            kept, examples=data.examples, vectors=data.vectors, leading_features=data.leading_features
        )
    fitted = replace(fitted, data=kept, trace_set=fitted.trace_set.without_texts())
    fitted = fitted.with_model(config=fitted.config.updated({"shots.texts": ()}))
    return without_quotes(fitted, [each.text for each in kept.examples]).as_measured()
