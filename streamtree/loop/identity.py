"""What makes two runs the same job: its name, and the settings that give its model meaning."""

import hashlib
import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from streamtree.base.locations import Address, Location, Locations
from streamtree.errors import SettingsError
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step


def fingerprint(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:10]


def job_name(settings: Settings) -> str:
    """Return `--name`, or one that is the same on any host and in any folder."""
    return settings.name or _derived_name(settings.locations, settings.target)


def name_prefix(locations: Locations, target: str | None) -> str:
    readable = re.sub(r"[^A-Za-z0-9]+", "-", f"{_short(locations.source)} {target or 'predict'}")
    return f"streamtree-{readable[:100].strip('-')}-"


def _derived_name(at: Locations, target: str | None) -> str:
    inputs = [side.short_names if side else [] for side in (at.source, at.labels)]
    outputs = [_short(each) for each in (at.predictions, at.rejects, at.snapshots)]
    return name_prefix(at, target) + fingerprint([inputs, target, outputs])


def _short(location: Location | None) -> str | None:
    return location.short_names[0] if location else None


def kin_names(settings: Settings, topics: Iterable[str]) -> set[str]:
    """Return the names that an unnamed job would have had with other labels, rejects or snapshots.

    Such a job has already published the predictions that this one would publish again.
    """
    at = settings.locations
    others = [Address(at.addresses[0].servers, topic) for topic in topics]
    destinations = [
        *itertools.product([at.rejects, None], [at.snapshots, None, *others]),
        *itertools.product(others, [at.snapshots, None]),
    ]
    return {
        _derived_name(Locations(at.source, labels, at.predictions, *rest), settings.target)
        for labels in {at.labels, None}
        for rest in destinations
    } - {job_name(settings)}


def route(settings: Settings) -> list[Any]:
    """Return what is predicted, from where and to where. An unnamed job is known by this."""
    at = settings.locations
    return [at.source.short_names, settings.target, _short(at.predictions)]


def meaning(settings: Settings, step: Step, stored: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return, by flag, the settings that must not change while a job's state lives on."""
    sides = {"SOURCE": settings.locations.source, "--labels": settings.locations.labels}
    found: dict[str, Any] = {
        # A file source checks for itself that its files are the same.
        **{
            k: side.topic if isinstance(side, Address) else "files" if side else []
            for k, side in sides.items()
        },
        "--name": job_name(settings) if settings.locations.addresses else None,
        # A limit may change, but it is part of the fingerprint of a job that stored one.
        **{flag: stored[flag] for flag in ["--max-waiting"] if stored and flag in stored},
        **step.meaning(stored),
    }
    # As it will come back from storage. river gives a detector as its class and parameters.
    text = json.dumps(
        found, default=lambda value: getattr(value, "__name__", None) or sorted(value)
    )
    return json.loads(text, parse_constant=str)


def check_meaning(
    stored: dict[str, Any], present: dict[str, Any], where: str, way_out: str
) -> None:
    """Refuse to carry on a job under settings that differ from those it was begun with."""
    changes = [
        f"{flag} was {_shown(stored.get(flag))} and is now {_shown(present.get(flag))}"
        for flag in {**stored, **present}
        if stored.get(flag) != present.get(flag)
    ]
    if changes:
        raise SettingsError(
            f"{where} was begun with other settings: {'; '.join(changes[:3])}. "
            f"Put them back, or start afresh with {way_out}"
        )


def _shown(value: Any) -> str:
    return "unset" if value is None or value == [] else json.dumps(value, ensure_ascii=False)
