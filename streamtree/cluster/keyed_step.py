"""The loop's step, as one of many in a worker, and what each starts from."""

import dataclasses
import hashlib
import io
import logging
import urllib.parse
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

from streamtree.cluster.layouts import layout_of, shared_fields
from streamtree.cluster.spellings import Spellings
from streamtree.errors import SettingsError
from streamtree.fields import Fields
from streamtree.loop.saved import read_model
from streamtree.loop.settings import Settings
from streamtree.loop.sheet import Row, Sheet
from streamtree.loop.starting import new_fields, new_model
from streamtree.loop.step import Step

_SUFFIX = ".model"
_MAX_FILE_NAME = 200

log = logging.getLogger(__name__)


class KeyedStep(Step):
    """Shares its fields with the models that read theirs alike."""

    layout: bytes
    spellings: Spellings

    def share_fields(self) -> None:
        """Trade fields of its own for shared ones."""
        self.spellings = Spellings(self.fields.state())
        self.adopt(layout_of(self.fields))

    def _fields_state(self) -> dict[str, Any]:
        return self.spellings.added_to(self.fields.state())

    def take_rows(self, rows: Iterable[Row]) -> None:
        super().take_rows(map(self._respelled, rows))

    def _respelled(self, row: Row) -> Row:
        self.spellings.respell(row.features, self.fields)
        return row

    def adopt(self, layout: bytes) -> None:
        self.layout, self.fields = shared_fields(layout)

    def _spelled(self, label: Any) -> Any:
        return super()._spelled(self.spellings.label(label))

    def _takes_frame(self, sheet: Sheet) -> bool:
        return super()._takes_frame(sheet) and self.spellings.leave_alone(
            sheet.prepared, self.fields
        )

    def restore(self, file: BinaryIO) -> None:
        super().restore(file)
        self.share_fields()


def model_file(folder: str, name: str) -> Path:
    """Return where --save-model puts a model. A key cannot lead out of the folder."""
    stem = urllib.parse.quote(name, safe="=")
    # A file system may not tell upper from lower case.
    if len(stem) > _MAX_FILE_NAME or name != name.lower():
        stem = f"{stem[: _MAX_FILE_NAME - 17]}+{hashlib.sha256(name.encode()).hexdigest()[:16]}"
    return Path(folder, stem + _SUFFIX)


class Origins:
    """Makes steps. --from-model is one model for every key, or a folder with a file for each."""

    def __init__(self, settings: Settings) -> None:
        source = settings.from_model
        example = next(Path(source).glob(f"*{_SUFFIX}"), None) if source else None
        self._folder = source if example else None
        first = Step.from_settings(
            dataclasses.replace(settings, save_model=None, from_model=str(example or "") or source)
        )
        self.settings = dataclasses.replace(first.settings, from_model=None)
        self.is_regression = first.model.is_regressor
        self._has_warned = False
        self._image: bytes | None = None
        self._blank = self._first = _start(new_fields(self.settings, first.model))
        if source and not example:
            first.model.write(image := io.BytesIO())
            self._image, self._first = image.getvalue(), _start(first.fields)
        if settings.save_model:
            _make_folder(settings.save_model)

    def blank(self, settings: Settings) -> KeyedStep:
        return _keyed(new_model(settings), *self._blank, settings)

    def warm(self, settings: Settings, name: str) -> KeyedStep | None:
        """Return the step that --from-model gives a new key, if it gives one."""
        if self._image is not None:
            return _keyed(
                read_model(io.BytesIO(self._image), settings.model), *self._first, settings
            )
        if self._folder is None:
            return None
        if not (path := model_file(self._folder, name)).exists():
            if not self._has_warned:
                self._has_warned = True
                log.warning(
                    "--from-model has no file %s, so that model starts blank, as do any others "
                    "without one; was the folder saved under the same --per?",
                    path.name,
                )
            return None
        step = KeyedStep.from_settings(dataclasses.replace(settings, from_model=str(path)))
        step.share_fields()
        return step


def _start(fields: Fields) -> tuple[bytes, dict[str, Any]]:
    return layout_of(fields), fields.state()


def _keyed(model: Any, layout: bytes, state: dict[str, Any], settings: Settings) -> KeyedStep:
    step = KeyedStep(model, shared_fields(layout)[1], settings)
    step.spellings = Spellings(state)
    step.adopt(layout)
    return step


def _make_folder(folder: str) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SettingsError(
            f"a worker's --save-model is a folder, and {folder} cannot be one: {error.strerror}"
        ) from None
