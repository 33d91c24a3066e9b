"""`ucpof explain`: say why a text gets its answer."""

import argparse
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import complete, load_classifier, one_text
from ucpof.cli.options import Commands, add_folder, add_set_option

if TYPE_CHECKING:
    from ucpof import Explanation


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("explain", help="say why a text gets its answer")
    add_folder(parser)
    parser.add_argument("--text", required=True, help="the text to classify and explain")
    parser.add_argument("--choice", action="append", help="for multiple choice: one of its choices")
    parser.add_argument("--json", action="store_true", help="print the explanation as JSON")
    add_set_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    text = one_text(args, classifier := load_classifier(args))
    explanation = complete(lambda _: classifier.explain(text, choices=args.choice), classifier)
    if args.json:
        console.show_json(explanation.to_dict())
    else:
        _show(explanation)
    return 0


def _show(explanation: "Explanation") -> None:
    from ucpof.data.labels import as_label
    from ucpof.data.texts import excerpt

    prediction, rows = explanation.prediction, explanation.contributions
    answer = prediction.label if prediction.labels is None else as_label(prediction.labels)
    reason = (prediction.abstention_reason or "").replace("_", " ")
    lead = f"Abstained ({reason}). The best guess is" if reason else "The answer is"
    kind = "a" if prediction.calibrated else "an uncalibrated"
    console.show(f"{lead} {answer!r}, with {kind} confidence of {prediction.confidence:.1%}.\n")
    columns = {"Label": [str(row.label) for row in rows]}
    if rows[0].first_pass is not None:
        columns["Prior"] = [f"{row.prior:.1%}" for row in rows]
        columns["First pass"] = [f"{row.first_pass:+z.1%}" for row in rows]
    if rows[0].reflection is not None:
        columns["Reflection"] = [f"{row.reflection:+z.1%}" for row in rows]
    columns["Probability"] = [f"{row.probability:.1%}" for row in rows]
    console.show_table(list(columns), list(zip(*columns.values(), strict=True)))
    if explanation.passages:
        console.show("\nThe passages that matter most:")
        for passage in explanation.passages:
            console.show(f"  {passage[:300]}{'...' * (len(passage) > 300)}")
    if prediction.neighbors:
        console.show("\nThe examples that the language model was shown, by cosine similarity:")
        for each in prediction.neighbors:
            console.show(f"  {each.similarity:.2f}  {excerpt(each.text)}: {each.label!r}")
    nearest = {
        prediction.label: explanation.answer_examples,
        explanation.runner_up: explanation.runner_up_examples,
    }
    for label, examples in nearest.items():
        if examples:
            console.show(f"\nNearest examples of {label!r}, by cosine similarity:")
        for example in examples:
            console.show(f"  {example.similarity:.2f}  {excerpt(example.text)}")
    console.show("\n" + "\n".join(explanation.reasons))
