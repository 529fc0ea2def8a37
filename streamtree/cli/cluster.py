"""`streamtree cluster`: be one of many workers, with a model for each Kafka key."""

import argparse
import dataclasses
import importlib.util
import warnings

from streamtree.base.locations import Address
from streamtree.errors import SettingsError
from streamtree.loop.settings import Settings, add_flags, load_settings, read_values

# Settings of `run` that are about files, or that Quix Streams settles.
_RUN_ONLY = ("checkpoint_every", "follow", "keep_snapshots", "overwrite", "kafka_client")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, without=_RUN_ONLY, cluster=True)


def main(args: argparse.Namespace) -> int:
    for name in sorted(read_values(args).keys() & set(_RUN_ONLY)):
        raise SettingsError(f"{args.config}: {name} is a setting of `run`, not of `cluster`")
    settings = dataclasses.replace(load_settings(args), kafka_client="confluent-kafka")
    _check_places(settings)
    if importlib.util.find_spec("quixstreams") is None:
        raise SettingsError("Quix Streams is not installed; add the extra 'cluster'")

    with warnings.catch_warnings(record=True):  # of Quix's dependencies, about one another
        from streamtree.cluster.worker import run_worker
    from streamtree.loop.summary import report

    report(run_worker(settings), settings)
    return 0


def _check_places(settings: Settings) -> None:
    locations = settings.locations
    for flag, location in (("SOURCE", locations.source), ("--labels", locations.labels)):
        if not isinstance(location, Address | None):
            raise SettingsError(f"{flag} must be one topic, as kafka://host:port/topic")
    for name in ("predictions", "rejects", "snapshots"):
        if not isinstance(getattr(locations, name), Address | None):
            raise SettingsError(
                f"--{name} must be a Kafka topic, which stays in step when a partition moves"
            )
