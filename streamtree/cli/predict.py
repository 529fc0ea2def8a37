"""`streamtree predict`: serve a frozen snapshot, or the newest of a folder or topic."""

import argparse
import dataclasses

from streamtree.cli.show import add_snapshot_arguments
from streamtree.errors import SettingsError
from streamtree.loop.settings import add_flags, load_settings, read_values

# Settings of `run` that a snapshot has already fixed, or that only learning needs.
_LEARNING_ONLY = (
    "ignore",
    "nominal",
    "numeric",
    "labels",
    "max_waiting",
    "waiting_memory",
    "label_timeout",
    "default_label",
    "from_model",
    "save_model",
    "text",
    "features",
    "model",
    "set",
    "snapshots",
    "snapshot_every",
    "keep_snapshots",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_snapshot_arguments(parser)
    add_flags(parser, without=_LEARNING_ONLY)


def main(args: argparse.Namespace) -> int:
    for name in sorted(read_values(args).keys() & set(_LEARNING_ONLY)):
        raise SettingsError(f"{args.config}: {name} is a setting of `run`, not of `predict`")
    settings = load_settings(args)
    settings = dataclasses.replace(settings, predictions=settings.predictions or "-")

    from streamtree.loop.summary import report
    from streamtree.serving.job import serve

    report(serve(args.snapshot, settings, key=args.key), settings)
    return 0
