"""The entry point: picks a command, and turns errors into one line and an exit status."""

import argparse
import gc
import importlib
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from streamtree import __version__
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.loop.logs import log_to_stderr, logs_json, use_json_logs

COMMANDS = {
    "demo": "learn a real data set, start to finish",
    "run": "predict and learn every record of a file or Kafka topic",
    "predict": "predict with a frozen snapshot",
    "serve": "answer HTTP requests with a frozen snapshot",
    "show": "print a snapshot as text, rules or a picture",
    "compare": "run streamtree beside river's models on your data",
    "cluster": "be one of many workers, with a model for each Kafka key",
}
# Imports and batches of messages make objects in bulk, and hardly any cycles. Python's default of
# 2,000 new objects between collections would have it search them again and again.
YOUNG_OBJECTS = 100_000

log = logging.getLogger("streamtree")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SettingsError(f"{message} (see `{self.prog} --help`)")


def console() -> int:
    """Run as a process of its own, which may set the collector up for itself."""
    gc.set_threshold(YOUNG_OBJECTS)
    status = main()
    gc.freeze()  # or Python would search every library's objects for cycles on its way out
    return status


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and return its exit status."""
    with log_to_stderr():
        try:
            status = _dispatch(list(sys.argv[1:] if argv is None else argv))
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has what it wanted. Python flushes once more at exit; let that succeed.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 0
        except StreamtreeError as error:
            log.error("%s", error)
            return 2 if isinstance(error, SettingsError) else 1
        except OSError as error:
            log.error("%s", f"{error.filename}: {error.strerror}" if error.filename else error)
            return 1
        except KeyboardInterrupt:
            log.error("interrupted")
            return 1
        except Exception as error:
            if not logs_json():
                raise
            log.exception("%s: %s", type(error).__name__, error)
            return 1
    return status


def _log_flag() -> _Parser:
    parser = _Parser(prog="streamtree", add_help=False, allow_abbrev=False)
    parser.add_argument("--log-format", choices=("text", "json"), help="default: text")
    return parser


def _dispatch(argv: list[str]) -> int:
    # Read ahead of the rest, so that an error in the rest is logged in this format too.
    if _log_flag().parse_known_args(argv)[0].log_format == "json":
        use_json_logs()
    parser = _Parser(
        prog="streamtree", description="An incremental decision tree for Kafka and log files."
    )
    parser.add_argument("--version", action="version", version=f"streamtree {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=purpose,
            description=purpose,
            parents=[_log_flag()],
            allow_abbrev=False,
            conflict_handler="resolve",  # a job has --log-format among its settings as well
        )
        # Only the chosen command is imported, so none pays for another's libraries.
        if argv[:1] == [name]:
            module = importlib.import_module(f"streamtree.cli.{name}")
            module.add_arguments(command)
    if not argv:
        parser.print_help(sys.stderr)
        return 2
    arguments = parser.parse_args(argv)
    if vars(arguments).get("config"):
        from streamtree.loop.settings import read_values

        if read_values(arguments).get("log_format") == "json":
            use_json_logs()
    return module.main(arguments)
