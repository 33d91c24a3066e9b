"""`ucpof serve`: answer over HTTP."""

import argparse
import logging

from ucpof.cli import options
from ucpof.service import require_extra
from ucpof.service.limits import MAX_LOG_BYTES, Limits


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "serve",
        help="answer over HTTP",
        description="Answer over HTTP, and reload when the folder changes or on SIGHUP. "
        "If UCPOF_SERVE_KEY is set, clients must send it as a bearer token.",
    )
    options.add_folder(parser)
    parser.add_argument("--host", default="127.0.0.1", help="where to listen (default: %(default)s)")
    parser.add_argument(
        "--port", type=options.port, default=8000, help="0 takes a free one (default: %(default)s)"
    )
    for flag, kind, default, metavar, meaning in (
        ("--max-texts", options.count, Limits.max_texts, "N", "the most texts in a request"),
        ("--max-body-bytes", options.count, Limits.max_body_bytes, "N", "the largest body of a request"),
        ("--timeout", float, Limits.timeout, "SECONDS", "a request's deadline, waiting included"),
        ("--drain", _seconds, 3, "SECONDS", "how long it still takes requests after SIGTERM"),
        (
            "--max-log-bytes",
            options.count,
            MAX_LOG_BYTES,
            "N",
            "the size at which --log drops its older half",
        ),
    ):
        parser.add_argument(
            flag, type=kind, default=default, metavar=metavar, help=f"{meaning} (default: %(default)d)"
        )
    parser.add_argument(
        "--public", action="store_true", help="without a key, answer other machines and host names too"
    )
    parser.add_argument(
        "--show-examples", action="store_true", help="let clients read the classifier's examples"
    )
    parser.add_argument("--log", metavar="FILE.jsonl", help="keep the texts and their answers in this file")
    options.add_set_option(parser)
    parser.set_defaults(run=run)


def _seconds(text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds")
    return float(text)


def run(args: argparse.Namespace) -> int:
    require_extra()
    from ucpof.service import server
    from ucpof.service.access import Access
    from ucpof.service.app import Service
    from ucpof.service.log import TrafficLog
    from ucpof.service.reloader import Reloader

    limits = Limits(args.max_texts, args.max_body_bytes, args.timeout)
    overrides, collect = options.overrides(args), server.collect_and_freeze
    reloader = Reloader(args.folder, overrides, limits.timeout, args.open_backend, collect)
    log = None if args.log is None else TrafficLog(args.log, args.max_log_bytes)
    service = Service(reloader, limits, Access(args.public, args.show_examples), log)

    logger, handler = logging.getLogger("ucpof.service"), logging.StreamHandler()
    handler.addFilter(lambda record: record.levelno < logging.WARNING)  # The console shows the others.
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        server.run(service, args.host, args.port, args.drain)
    finally:
        logger.removeHandler(handler)
    return 0
