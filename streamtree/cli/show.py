"""`streamtree show`: print a snapshot as text, rules or a picture."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from streamtree import views
from streamtree.loop.settings import KAFKA_FLAGS, Settings, add_flags, read_values

if TYPE_CHECKING:
    from streamtree.serving.published import Published


def add_snapshot_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "snapshot", metavar="SNAPSHOT", help="a file, a folder or kafka://host:port/topic"
    )
    parser.add_argument("--key", help="which model, in a topic that holds several")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_snapshot_arguments(parser)
    # Not stored as `format`, which is the setting that describes a job's input.
    parser.add_argument(
        "--format", dest="view", choices=views.FORMATS, default="text", help="default: text"
    )
    limits = ", ".join(f"{name} {limit}" for name, limit in views.FORMATS.items())
    size = parser.add_mutually_exclusive_group()
    size.add_argument(
        "--max-nodes", type=int, metavar="N", help=f"prune a larger tree (default: {limits})"
    )
    size.add_argument("--whole", action="store_true", help="show every node")
    parser.add_argument("--tree", type=int, metavar="N", help="show one tree of a forest, from 1")
    add_flags(parser, only=KAFKA_FLAGS)


def open_snapshots(args: argparse.Namespace, *, average: bool = False) -> Published:
    from streamtree.serving.published import open_published

    values = read_values(args)
    library = values.get("kafka_client", Settings.kafka_client)
    options = values.get("kafka", {})
    return open_published(
        args.snapshot, key=args.key, library=library, options=options, average=average
    )


def main(args: argparse.Namespace) -> int:
    part = {"whole": args.whole, "max_nodes": args.max_nodes, "tree": args.tree}
    with contextlib.closing(open_snapshots(args)) as published, _without_cycle_collection():
        if args.view == "html":
            shown = views.report((each._document() for each in published.history()), **part)
        else:
            shown = views.render(published.newest()._document(), args.view, **part)
    # Pages and pictures declare UTF-8, whatever the locale.
    sys.stdout.buffer.write(shown.encode())
    return 0


@contextlib.contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """A large tree is a million objects with no cycles, which Python would search many times."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()
