"""`streamtree show`: print a snapshot as text, rules or a picture."""

import argparse
import contextlib
import gc
import sys
from collections.abc import Iterator

from streamtree import views
from streamtree.base.snapshot_format import trees_of
from streamtree.errors import SettingsError
from streamtree.loop.settings import KAFKA_FLAGS, Settings, add_flags, read_values
from streamtree.views.tree import Document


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


def main(args: argparse.Namespace) -> int:
    from streamtree.serving.finding import open_place

    values = read_values(args)
    library = values.get("kafka_client", Settings.kafka_client)
    place = open_place(args.snapshot, args.key, library, values.get("kafka", {}))
    with contextlib.closing(place), _without_cycle_collection():
        if args.view == "html":
            documents = (_chosen(snapshot._document(), args.tree) for snapshot in place.history())
            shown = views.report(documents, whole=args.whole, max_nodes=args.max_nodes)
        else:
            document = _chosen(place.newest()._document(), args.tree)
            shown = views.render(document, args.view, whole=args.whole, max_nodes=args.max_nodes)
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


def _chosen(document: Document, tree: int | None) -> Document:
    if tree is None:
        return document
    trees = trees_of(document)
    if not 1 <= tree <= len(trees):
        raise SettingsError(f"--tree takes a number from 1 to {len(trees)} here, not {tree}")
    return trees[tree - 1]
