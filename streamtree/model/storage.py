"""Saved models: a magic line, then checksummed blocks. The first is JSON; the others are arrays."""

import io
import struct
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from streamtree.base import jsonio
from streamtree.engine import state
from streamtree.engine.compaction import wipe_free_nodes
from streamtree.errors import FormatError
from streamtree.model.learner import Learner

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from streamtree.estimators.base import TreeEstimator

MAGIC, VERSION = b"streamtree.model/", 1
# Each block starts with its length and the CRC-32 of its bytes, then the CRC-32 of those two.
_BLOCK_HEAD, _HEAD_CHECK = struct.Struct("<QI"), struct.Struct("<I")


def _write_block(file: BinaryIO, content: Any) -> None:
    content = memoryview(content).cast("B") if len(content) else b""
    head = _BLOCK_HEAD.pack(len(content), zlib.crc32(content))
    file.write(head + _HEAD_CHECK.pack(zlib.crc32(head)))
    file.write(content)


def _damaged(cause: str) -> FormatError:
    return FormatError(f"the saved model is damaged: {cause}")


def _read_block(file: BinaryIO, into: NDArray[Any] | None = None) -> Any:
    head, check = file.read(_BLOCK_HEAD.size), file.read(_HEAD_CHECK.size)
    if check != _HEAD_CHECK.pack(zlib.crc32(head)):
        raise _damaged("it is cut short, or a block's checksum does not match")
    length, checksum = _BLOCK_HEAD.unpack(head)
    content = np.empty(length, np.uint8) if into is None else into.view(np.uint8)
    if len(content) != length or file.readinto(content) != length:  # type: ignore[attr-defined]
        raise _damaged("it is cut short")
    if zlib.crc32(content.data) != checksum:
        raise _damaged("a block's checksum does not match")
    return content


def _arrays(learner: Learner) -> Iterator[tuple[str, NDArray[Any]]]:
    yield from state.arrays(learner.engine)
    if learner.drift is not None:
        yield "drift.errors", np.array(learner.drift.errors, np.float64)


def write_learner(learner: Learner, file: BinaryIO, description: dict[str, Any]) -> None:
    with learner.lock:
        learner.tidy()
        for tree in learner.engine.trees:
            wipe_free_nodes(tree)
        vocabulary, drift = learner.vocabulary, learner.drift
        arrays = dict(_arrays(learner))
        header = description | {
            "engine": state.numbers(learner.engine),
            "classes": vocabulary.classes,
            "features": vocabulary.describe_features(),
            "categories": [categories.values for categories in vocabulary.categories.values()],
            "drift": drift and {"cuts": drift.cuts},
            "arrays": [[name, array.dtype.str, len(array)] for name, array in arrays.items()],
        }
        file.write(b"%s%d\n" % (MAGIC, VERSION))
        _write_block(file, jsonio.dumps(header))
        for array in arrays.values():
            _write_block(file, np.ascontiguousarray(array))


def _read_header(file: BinaryIO) -> dict[str, Any]:
    line = file.readline(len(MAGIC) + 8)
    version = line.removeprefix(MAGIC).rstrip(b"\n")
    if not line.startswith(MAGIC) or not version.isdigit():
        raise FormatError("this is not a saved streamtree model")
    if int(version) != VERSION:
        raise FormatError(f"the model is in format {int(version)}; upgrade streamtree to open it")
    return jsonio.loads(_read_block(file).data)


def _fill(learner: Learner, header: dict[str, Any], file: BinaryIO) -> None:
    """Read straight into the engine's memory, so that loading takes no second copy."""
    vocabulary = learner.vocabulary
    state.allocate(learner.engine, header["engine"])
    vocabulary.add_features(
        [(each["name"], each["kind"] == "nominal") for each in header["features"]]
    )
    for categories, values in zip(
        vocabulary.categories.values(), header["categories"], strict=True
    ):
        categories.restore(values)
    if header["classes"]:
        vocabulary.add_classes(header["classes"])
    expected = dict(_arrays(learner))
    if [name for name, *_ in header["arrays"]] != list(expected):
        raise _damaged("its arrays are not those of its format")
    for name, dtype, _ in header["arrays"]:
        array = expected[name]
        if name == "drift.errors" and learner.drift is not None:
            learner.drift.replay(_read_block(file).view(dtype).tolist())
            learner.drift.cuts = header["drift"]["cuts"]
        elif array.flags.c_contiguous and array.dtype == dtype:
            _read_block(file, array)
        else:
            array[:] = _read_block(file).view(dtype)


def unpickle_learner(recipe: tuple[Any, ...], saved: bytes) -> Learner:
    learner, file = Learner(*recipe), io.BytesIO(saved)
    _fill(learner, _read_header(file), file)
    return learner


def read_model(file: BinaryIO) -> TreeEstimator:
    """Read what an estimator's `write` wrote, and leave the file just after it."""
    from streamtree.estimators.registry import build_model

    header = _read_header(file)
    model = build_model(header["model"], header["parameters"])
    _fill(model._learner, header, file)
    return model
