"""What makes two runs the same job: its name, and the settings that give its model meaning."""

import hashlib
import json
import re
from pathlib import PurePath
from typing import Any

from streamtree.base.locations import is_kafka, parse_address
from streamtree.errors import SettingsError
from streamtree.loop.settings import Settings
from streamtree.loop.step import Step


def places(settings: Settings) -> list[str]:
    """List everything that the job reads or writes."""
    outputs = (settings.predictions, settings.rejects, settings.snapshots)
    return [*settings.source, *settings.labels, *filter(None, outputs)]


def is_endless(settings: Settings) -> bool:
    """Whether the job waits for more at the end of its source."""
    return settings.follow or (is_kafka(settings.source[0]) and not settings.until_end)


def _short(place: str | None) -> str | None:
    if place is None:
        return None
    return parse_address(place).topic if is_kafka(place) else PurePath(place).name


def fingerprint(data: Any) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:10]


def job_name(settings: Settings) -> str:
    """Return `--name`, or one that is the same on any host and in any folder."""
    if settings.name:
        return settings.name
    outputs = [
        _short(place) for place in (settings.predictions, settings.rejects, settings.snapshots)
    ]
    inputs = [[_short(place) for place in side] for side in (settings.source, settings.labels)]
    readable = re.sub(r"[^A-Za-z0-9]+", "-", f"{inputs[0][0]} {settings.target or 'predict'}")
    return (
        f"streamtree-{readable[:100].strip('-')}-{fingerprint([inputs, settings.target, outputs])}"
    )


def meaning(settings: Settings, step: Step, stored: dict[str, Any] | None = None) -> dict[str, Any]:
    """Return, by flag, the settings that must not change while a job's state lives on."""
    sides = {"SOURCE": settings.source, "--labels": settings.labels}
    found: dict[str, Any] = {
        # A file source checks for itself that its files are the same.
        **{
            k: side and (_short(side[0]) if is_kafka(side[0]) else "files")
            for k, side in sides.items()
        },
        "--name": job_name(settings) if any(map(is_kafka, places(settings))) else None,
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
