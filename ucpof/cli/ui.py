"""`ucpof ui`: label, measure and use a classifier on a local page."""

import argparse
import signal
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

from ucpof.cli import console, options
from ucpof.service import require_extra

# A request waits this long for each turn while a thread computes. Python's own is 5 ms.
_SWITCH_SECONDS = 0.001


def add_parser(commands: options.Commands) -> None:
    parser = commands.add_parser(
        "ui",
        help="label, measure and use a classifier on a local page",
        usage="%(prog)s DIR [FILE] [options]",
    )
    parser.add_argument("folder", metavar="DIR", help="a classifier's folder, or a new one")
    # With nargs="?", Python 3.11 would refuse a FILE that comes after a flag.
    parser.add_argument("file", metavar="FILE", help="the texts; or choose it on the page").required = False
    parser.add_argument(
        "--port", type=options.port, metavar="N", help="0 takes a free one (8765 if it is free)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the link")
    parser.add_argument("--config", default="fast", metavar="PRESET|FILE", help="for a new classifier (fast)")
    options.add_set_option(parser, "embedder.device=cpu")
    options.add_table_options(parser, labelled=False)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    require_extra()
    from ucpof.web.server import opening_browser, serving
    from ucpof.web.workspace import Settings

    folder, file = Path(args.folder).expanduser(), None if args.file is None else Path(args.file).expanduser()
    settings = Settings(args.config, options.overrides(args))
    with serving(folder, file, options.table_options(args), settings, args.port) as link:
        sys.setswitchinterval(_SWITCH_SECONDS)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        opens = sys.stdout.isatty() and not args.no_browser
        with suppress(KeyboardInterrupt), opening_browser(link) if opens else nullcontext():
            console.show(f"Open {link}")
            console.say("Whoever has that link can use the page. Press Ctrl-C to stop.")
            while True:
                time.sleep(3600)
        console.say(f"Stopping. Your labels are saved in {folder}.")
    return 0
