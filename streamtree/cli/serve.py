"""`streamtree serve`: answer HTTP requests with the newest snapshot of a file, folder or topic."""

import argparse

from streamtree.base.locations import Address, locate
from streamtree.cli.show import add_snapshot_arguments, open_snapshots
from streamtree.errors import SettingsError
from streamtree.loop.settings import KAFKA_FLAGS, add_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_snapshot_arguments(parser)
    parser.add_argument("--port", type=int, required=True, help="0 takes any free one")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)"
    )
    add_flags(parser, only=KAFKA_FLAGS)


def main(args: argparse.Namespace) -> int:
    if not 0 <= args.port < 2**16:
        raise SettingsError(f"--port takes a number from 0 to 65535, not {args.port}")
    if not args.host:  # as an unset variable gives, and a socket would take for every address
        raise SettingsError("--host is empty; 0.0.0.0 listens on every address")

    from streamtree.serving.following import Following
    from streamtree.serving.server import run_server

    is_topic = isinstance(locate(args.snapshot), Address)
    with Following(open_snapshots(args, average=True), args.key, is_topic=is_topic) as models:
        run_server(models, args.host, args.port)
    return 0
