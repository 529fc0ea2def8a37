"""What a job saves of its model: in its state, or in the file of --save-model.

Both hold a block of JSON, the model and the queues of what waits. The file has the model first,
so that an estimator's `load` reads it.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from streamtree.base.atomic import write_atomically
from streamtree.base.blocks import read_block, write_block
from streamtree.errors import FormatError, SettingsError, StreamtreeError
from streamtree.estimators import registry
from streamtree.loop import own_model
from streamtree.loop.checkpoints import newest_state
from streamtree.loop.late_labels import LateLabels
from streamtree.loop.own_model import OwnModel
from streamtree.loop.settings import Settings
from streamtree.loop.waiting import Queue

if TYPE_CHECKING:
    from streamtree.estimators.snapshot import Snapshot

STATE_VERSION = 2
_MODEL_MAGICS = (b"streamtree.model/", own_model.MAGIC)


@dataclass(frozen=True)
class SavedJob:
    """A job's model, which takes features, and what the job knew beside it."""

    model: Any
    state: dict[str, Any] = field(default_factory=dict)  # empty if it was saved from Python
    queues: list[Queue] = field(default_factory=list, repr=False)

    @property
    def estimator(self) -> Any:
        """The model as its maker built it: one of our estimators, or the user's own."""
        return self.model.estimator if isinstance(self.model, OwnModel) else self.model

    def snapshot(self) -> Snapshot:
        """Return the model frozen, reading raw records as the job did."""
        return self.model.snapshot(
            {k: self.state[k] for k in ("fields", "read") if k in self.state}
        )


def load_job(path: str | os.PathLike[str], *, trust: str | None = None) -> SavedJob:
    """Read the file of --save-model, or the newest model in a checkpoint folder.

    A model of `--model MODULE:FUNCTION` is a pickle. It is opened only if `trust` is that name.
    """
    try:
        if Path(path).is_dir():
            with newest_state(Path(path)) as file:
                return read_state(file, trust)
        with open(path, "rb") as file:
            model = read_model(file, trust)
            if not file.peek(1):
                return SavedJob(model)
            state = _read_block(file)
            return SavedJob(model, state, _read_queues(file, state))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


def read_state(file: BinaryIO, trust: str | None, *, has_model: bool = True) -> SavedJob:
    state = _read_block(file)
    model = read_model(file, trust) if has_model else None
    return SavedJob(model, state, _read_queues(file, state))


def _read_block(file: BinaryIO) -> dict[str, Any]:
    state = read_block(file)
    if state["version"] > STATE_VERSION:
        # Not a FormatError: falling back on an older checkpoint would hide this.
        raise StreamtreeError(f"the state has version {state['version']}; upgrade streamtree")
    return state


def _read_queues(file: BinaryIO, state: dict[str, Any]) -> list[Queue]:
    return [] if state["version"] == 1 else [Queue.read(file) for _ in range(3)]


def read_model(file: BinaryIO, trust: str | None) -> Any:
    """Read what a model's `write` wrote."""
    start = file.tell()
    if file.read(len(own_model.MAGIC)) == own_model.MAGIC:
        return OwnModel.read(file, trust)
    file.seek(start)
    return registry.read_model(file)


def save_job(path: str | Path, model: Any, state: dict[str, Any], late: LateLabels) -> None:
    try:
        with write_atomically(path) as file:
            model.write(file)
            write_block(file, state)
            late.write(file)
    except OSError as error:
        raise StreamtreeError(f"cannot write --save-model {path}: {error.strerror}") from error


def check_destination(settings: Settings) -> None:
    """Refuse a wrong --save-model now, and not when the stream has been learned."""
    assert settings.save_model is not None
    path = Path(settings.save_model)
    if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)) or (
        path.exists() and not path.is_file()
    ):
        raise SettingsError(
            f"--save-model takes a file in a folder that can be written, not {path}"
        )
    outputs = (settings.predictions, settings.rejects, settings.snapshots, settings.checkpoint)
    if any(path.resolve() == Path(other).resolve() for other in outputs if other):
        raise SettingsError(f"{path} is named twice; --save-model needs a file of its own")
    if not path.exists() or not path.stat().st_size:
        return
    with path.open("rb") as file:
        if not file.read(64).startswith(_MODEL_MAGICS):
            raise SettingsError(f"{path} is no saved model, and --save-model replaces nothing else")
    goes_on = settings.from_model and path.resolve() == Path(settings.from_model).resolve()
    if not (settings.overwrite or goes_on or settings.checkpoint or settings.locations.addresses):
        raise SettingsError(f"{path} exists; add --overwrite to replace it")
