"""`ucpof info`: show a classifier without loading a model, and write out its examples."""

import argparse
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import advise_refit, load_classifier
from ucpof.cli.options import Commands, add_folder
from ucpof.errors import InputError

if TYPE_CHECKING:
    from ucpof import Classifier, Info


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("info", help="show a classifier's labels, examples and models")
    add_folder(parser)
    parser.add_argument("--json", action="store_true", help="print it as JSON")
    parser.add_argument("--examples", metavar="FILE", help="write the examples to a table that fit can read")
    parser.add_argument(
        "--model-labels",
        metavar="FILE",
        help="write what the language model taught it, as a sheet to correct",
    )
    parser.add_argument("--overwrite", action="store_true", help="replace such a file")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    classifier = load_classifier(args)
    written = None if args.examples is None else _write_examples(classifier, args)
    listed = None if args.model_labels is None else _write_model_labels(classifier, args)
    if args.json:
        console.show_json(classifier.info.to_dict())
    else:
        _show(classifier.info)
        advise_refit(classifier, args.folder)
    for line in filter(None, [written, listed]):
        console.say(line)
    return 0


def _write_examples(classifier: "Classifier", args: argparse.Namespace) -> str:
    from pathlib import Path

    from ucpof.data.labels import as_label
    from ucpof.tables import CORRECT_LABEL, write_table

    if not classifier.labels:
        raise InputError(
            "A multiple-choice classifier does not keep its examples, so there are none to write."
        )
    pairs = [(text, as_label(target)) for text, target in classifier.examples]
    if not pairs and classifier.info.exported:
        raise InputError("This export holds no examples. Write them from the folder that it was made from.")
    if not pairs:
        raise InputError("This classifier is zero-shot, so it has no examples to write.")
    # By this column, readers know a CSV for ucpof's own, and take the guards off texts like formulas.
    rows = [{"text": text, CORRECT_LABEL: label} for text, label in pairs]
    out = Path(args.examples).expanduser()
    write_table(out, ["text", CORRECT_LABEL], rows, overwrite=args.overwrite, notify=console.say)
    return f"Wrote {len(rows):,} rows to {out}."


def _write_model_labels(classifier: "Classifier", args: argparse.Namespace) -> str:
    from pathlib import Path

    from ucpof import Sheet
    from ucpof.data.labels import as_label
    from ucpof.tables import CORRECT_LABEL, write_table
    from ucpof.tables.names import PREDICTED_LABEL, REVIEW_REASON

    if not classifier.model_labels:
        raise InputError("No language model has labelled or written texts for this classifier.")
    rows = [
        {"text": each.text, PREDICTED_LABEL: as_label(each.label), CORRECT_LABEL: ""}
        | {REVIEW_REASON: "model-written" if each.written else "model-labelled"}
        for each in classifier.model_labels
    ]
    out, sheet = (
        Path(args.model_labels).expanduser(),
        Sheet(["text"], [PREDICTED_LABEL], rows, classifier.labels),
    )
    write_table(out, sheet.columns, rows, overwrite=args.overwrite, notify=console.say, form=sheet.dropdown)
    advice = f"Fill in {CORRECT_LABEL} where the model is wrong, and pass the file to `ucpof add`."
    return f"Wrote {len(rows):,} rows to {out}. {advice}"


def _show(info: "Info") -> None:
    if info.labels:
        width = 2 + any(label.group for label in info.labels)
        rows = [(str(label.label), f"{label.examples:,}", label.group or "")[:width] for label in info.labels]
        console.show_table(("Label", "Examples", "Group")[:width], rows)
        console.show("")
    held = {
        "examples": info.examples,
        "marked as fitting no label": info.out_of_scope,
        "unlabelled": info.unlabelled,
        "model-labelled": info.model_labelled,
        "sampled at random to measure on": info.sampled,
        "measured": info.traces,
    }
    marks = ", fine-tuned" * bool(info.finetuned) + ", exported to ONNX" * info.exported
    facts = {
        "Texts": ", ".join(f"{count:,} {kind}" for kind, count in held.items() if count) or "none",
        "Embedder": info.embedder + marks if info.embedder else "none",
        "Language model": info.language_model or "none",
        "Fast lane": info.fast_lane and f"texts with a confidence of {info.fast_lane:.1%} or more",
        "Multi-label": info.label_threshold and f"a label applies from {info.label_threshold:.1%}",
        "Abstains": _abstains(info),
        "Fingerprint": info.fingerprint,
    }
    for name, fact in facts.items():
        if fact:
            console.show(f"{name + ':':<16}{fact}")
    console.show(f"\n{info.summary}")


def _abstains(info: "Info") -> str:
    if info.min_confidence is None:
        return "on texts like those that fit no label" if info.out_of_scope else "never"
    if info.min_confidence > 1:
        return "always"
    return f"under a confidence of {info.min_confidence:.1%}, or on a text unlike every label"
