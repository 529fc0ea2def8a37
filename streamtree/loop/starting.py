"""The model and fields that a job starts with: new, or carried on from --from-model."""

import contextlib
import dataclasses
import io
import logging
from collections.abc import Callable
from typing import Any

from streamtree.base.model import Model
from streamtree.errors import SettingsError, StreamtreeError
from streamtree.estimators import registry
from streamtree.fields import Fields
from streamtree.formats.cells import shown
from streamtree.loop.own_model import OwnModel, call_function, is_own
from streamtree.loop.saved import SavedJob, load_job
from streamtree.loop.settings import Settings

DEFAULT_MODEL = "iti"
# Reading options that say what a value means, and so hold in any format.
_VALUE_OPTIONS = ("missing", "dates")

log = logging.getLogger(__name__)


def new_model(settings: Settings) -> Any:
    name = settings.model or DEFAULT_MODEL
    if not is_own(name):
        return registry.build_model(name, settings.set)
    estimator = call_function(name, settings.set)
    # One of ours needs no pickle, and can be frozen.
    if type(estimator).__module__.startswith("streamtree.estimators."):
        return estimator
    return OwnModel(estimator, name, settings.set)


def new_fields(settings: Settings, model: Model) -> Fields:
    if settings.target is None:
        raise SettingsError("name the field to predict with --target")
    return Fields(
        settings.target,
        id=settings.id,
        time=settings.time,
        ignore=settings.ignore,
        nominal=settings.nominal,
        text=settings.read.text,
        features=settings.read.features,
        unwrap=settings.read.unwrap,
        regression=model.is_regressor,
    )


def check_fit(settings: Settings, model: Model) -> None:
    """Refuse at the start what this model cannot do."""
    if model.is_regressor:
        for flag in ("positive", "threshold"):
            if getattr(settings, flag) is not None:
                raise SettingsError(f"--{flag} is for classes, and this model predicts numbers")
        if isinstance(settings.default_label, str | bool):
            raise SettingsError("this model predicts numbers, so --default-label must be one")
    if not isinstance(model, OwnModel):
        return
    if settings.snapshots:
        model.snapshot()
    if settings.explain:
        raise SettingsError(f"--explain needs one of our trees; {model.name} has no path to show")
    if settings.checkpoint or settings.save_model or settings.locations.addresses:
        model.write(io.BytesIO())


def warm_start(settings: Settings) -> tuple[SavedJob, Fields, Settings]:
    """Return the job of --from-model under these settings, and the settings that it completes."""
    saved = _read_start(settings)
    inherited: dict[str, Any] = {
        option: tuple(value) if isinstance(value, list) else value
        for option, value in saved.state.get("read", {}).items()
        if option in _VALUE_OPTIONS and getattr(settings.read, option) is None
    }
    settings = dataclasses.replace(
        settings,
        model=settings.model or saved.model.name,
        positive=saved.state.get("positive") if settings.positive is None else settings.positive,
        read=dataclasses.replace(settings.read, **inherited),
    )
    fields = new_fields(settings, saved.model)
    first: dict[str, Any] = {"ignore": [], "features": []}
    if "fields" in saved.state:
        first = Fields.from_state(saved.state["fields"]).state()
        fields = _carried_on(first, fields.state())
    chosen = set(settings.read.features or first["features"])
    narrows = not {*settings.ignore} <= {*first["ignore"]} or chosen != {*first["features"]}
    model = _retuned(saved.model, settings, fields.is_feature if narrows else None)
    return dataclasses.replace(saved, model=model), fields, settings


def _read_start(settings: Settings) -> SavedJob:
    path = settings.from_model
    assert path is not None
    try:
        return load_job(path, trust=settings.model)
    except OSError as error:
        # A job that has begun needs its first model no more.
        if isinstance(error, FileNotFoundError) and settings.checkpoint:
            with contextlib.suppress(OSError, StreamtreeError):
                return load_job(settings.checkpoint, trust=settings.model)
        raise SettingsError(f"cannot read --from-model {path}: {error.strerror}") from None


def _retuned(model: Any, settings: Settings, features: Callable[[Any], bool] | None) -> Any:
    """Return the model that the settings ask for, knowing what this one knows."""
    if isinstance(model, OwnModel):
        if settings.set and settings.set != model.arguments:
            raise SettingsError(f"{model.name} was saved with other --set values, which it keeps")
        return model
    wanted = new_model(settings)
    if isinstance(wanted, OwnModel) or wanted.is_regressor != model.is_regressor:
        raise SettingsError(
            f"--from-model {settings.from_model} holds a model of the kind {model.name}, "
            f"which cannot become {settings.model}"
        )
    if type(wanted) is type(model):
        if not is_own(settings.model):
            wanted = model.clone({name: getattr(wanted, name) for name in settings.set})
        if features is None and wanted._get_params() == model._get_params():
            return model
    log.info("learning the %d held records under the new settings", model.stats["records_held"])
    wanted.learn_from(model, features=features)
    return wanted


def _carried_on(saved: dict[str, Any], own: dict[str, Any]) -> Fields:
    """Keep what was found out about each field, under the roles that this job gives."""
    known = {entry["field"] for entry in saved["fields"]}
    for flag in ("nominal", "text"):
        for name in sorted(known.intersection(own[flag]).difference(saved[flag])):
            raise SettingsError(
                f"--from-model has learned {shown(name)} without --{flag}, and must go on so; "
                "to read it otherwise, learn the records again"
            )
    roles = {role: own[role] for role in ("target", "id")}
    # The first job's id and target were no features there, and so are none here.
    former = [
        saved[role] for role in ("id", "target") if saved[role] not in (None, *roles.values())
    ]
    ignore = [*dict.fromkeys(saved["ignore"] + own["ignore"] + former)]
    nominal = [*dict.fromkeys(saved["nominal"] + own["nominal"])]
    given = {role: own[role] or saved[role] for role in ("text", "features", "unwrap")}
    lists = {"ignore": ignore, "nominal": nominal}
    return Fields.from_state(saved | roles | given | lists | {"time": own["time"]})
