"""`streamtree run`: predict and learn every record of a file or Kafka topic."""

import argparse

from streamtree.loop.settings import add_flags, load_settings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser)


def main(args: argparse.Namespace) -> int:
    settings = load_settings(args)

    from streamtree.loop.job import run_job
    from streamtree.loop.summary import report

    report(run_job(settings), settings)
    return 0
