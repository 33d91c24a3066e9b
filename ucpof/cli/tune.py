"""`ucpof tune`: set the gate, the fast lane and abstention from saved traces."""

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING

from ucpof.cli import console
from ucpof.cli.files import add_report_option, complete, load_classifier
from ucpof.cli.options import Commands, add_folder, share

if TYPE_CHECKING:
    from ucpof import Info, Tuning


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser(
        "tune",
        help="set the threshold, the fast lane and abstention from traces",
        description="With no rule and no --traces, the gate returns to the default rule: the cheapest "
        "threshold that keeps what reflection gains beyond chance."
        " Otherwise a rule that is not named stays as it is.",
    )
    add_folder(parser)
    gate = parser.add_mutually_exclusive_group()
    gate.add_argument(
        "--error-coverage", type=share, metavar="X", help="reflect on this share of first-pass errors"
    )
    gate.add_argument("--trigger-rate", type=share, metavar="X", help="reflect on this share of texts")
    gate.add_argument("--threshold", type=float, metavar="LSFU", help="reflect above this uncertainty")
    rule = parser.add_mutually_exclusive_group()
    rule.add_argument(
        "--max-error", type=share, metavar="X", help="guarantee this error rate among accepted answers"
    )
    rule.add_argument(
        "--review-rate", type=share, metavar="X", help="abstain on this share of texts as unsure"
    )
    lane = parser.add_mutually_exclusive_group()
    lane.add_argument(
        "--model-share",
        type=share,
        metavar="X",
        help="send the language model this share of the texts, the least sure; 0 is none",
    )
    lane.add_argument(
        "--fast-lane",
        type=lambda text: "all" if text.lower() == "all" else share(text),
        nargs="?",
        const=0.005,
        metavar="X",
        help="skip the language model on sure texts, for this much accuracy (0.5%% if left out); "
        "0 is never, and `all` does without the language model",
    )
    parser.add_argument(
        "--student-share",
        type=lambda text: "auto" if text.lower() == "auto" else share(text),
        metavar="X",
        help="leave this share of the texts to the quick student, the surest; 0 is none, and `auto` as many "
        "as cost half a point of accuracy",
    )
    parser.add_argument("--traces", metavar="FILE", help="use and keep these traces in place of the folder's")
    parser.add_argument("--dry-run", action="store_true", help="leave the classifier as it is")
    add_report_option(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ucpof import Traces

    classifier = load_classifier(args)
    before, traces = classifier.fitted.rules.policy, None if args.traces is None else Traces.load(args.traces)
    names = ["error_coverage", "trigger_rate", "threshold", "max_error", "review_rate", "fast_lane"]
    names += ["model_share", "student_share", "report"]
    tuning = complete(
        lambda _: classifier.tune(**{name: getattr(args, name) for name in names}, traces=traces)
    )
    if not args.dry_run:
        classifier.save(args.folder)
    if args.json:
        console.show_json(asdict(tuning))
    elif args.student_share is not None:
        console.show(classifier.summary)
    elif not tuning.traces:
        console.show(
            f"{1 - tuning.skip_rate:.0%} of the texts go to the language model. No row measures that."
        )
    else:
        _show(tuning, classifier.info, classifier.config.fast_lane.model_share is not None)
    change = f"The threshold was {before.threshold:.3f}. " if before and args.model_share is None else ""
    console.say(f"{change}Nothing was saved." if args.dry_run else f"{change}Saved {args.folder}.")
    return 0


def _show(tuning: "Tuning", info: "Info", by_share: bool) -> None:
    from ucpof.data.counting import ABSTAINING_COUNTS

    rows = [
        [
            f"{point.threshold:.3f}",
            f"{point.trigger_rate:.1%}",
            "-" if point.error_coverage is None else f"{point.error_coverage:.1%}",
            f"{point.accuracy:.1%}",
            f"{point.tokens_per_text:.0f}",
            "<- chosen" if point.threshold == tuning.threshold else "",
        ]
        for point in tuning.trade_off
    ]
    if by_share and len(tuning.trade_off) > 1:
        shares = [
            [f"{1 - point.skip_rate:.1%}", *row[3:5], "<- chosen" * (point.skip_rate == tuning.skip_rate)]
            for point, row in zip(tuning.trade_off, rows, strict=True)
        ]
        console.show(f"On {tuning.traces:,} measured rows:")
        console.show_table(["sent to the model", "accuracy", "tokens a text", ""], shares)
    elif info.language_model:
        console.show(f"On {tuning.traces:,} measured rows:")
        console.show_table(
            ["threshold", "trigger rate", "error coverage", "accuracy", "tokens a text", ""], rows
        )
    else:
        console.show(f"On {tuning.traces:,} measured rows, {tuning.accuracy:.1%} of the answers are right.")
    if info.label_threshold is not None:
        console.show("An answer is wrong if any label is missing or extra.")
    if unfit := tuning.out_of_scope_texts:
        console.show(f"That includes {unfit:,} that fit no label. {ABSTAINING_COUNTS}.")
    if info.fast_lane:
        console.show(f"{tuning.skip_rate:.1%} of the texts take the fast lane, with no model call.")
    if info.min_confidence is not None or tuning.abstention_rate:
        wrong = tuning.accepted_error
        errors = "" if wrong is None else f", and {wrong:.1%} of the others are wrong"
        console.show(f"{tuning.abstention_rate:.1%} of the answers abstain{errors}.")
    if tuning.max_error:
        console.show(
            f"Error guarantee, at 90% confidence: at most {tuning.max_error * 100:g}% of accepted answers "
            "are wrong, on texts like the measured ones."
        )
