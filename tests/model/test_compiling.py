"""The layer that compiles kernels and keeps them, on a small engine of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import streamtree
from streamtree.engine.jit import compiling
from streamtree.errors import StreamtreeError

PROGRAM = """
import ctypes
from streamtree.engine.jit.compiling import entry_point, inlined, kernel
from streamtree.engine.jit.memory import Span, Struct, f32, i32, i64, struct, u8
from streamtree.engine.jit.primitives import most, resized

@struct
class Pair(Struct):
    small: u8
    half: f32

@struct
class Box(Struct):
    count: i32
    squares: Span[i64]
    pair: Pair

@inlined
def square(number: int) -> int:
    return number * number

@kernel
def fill(box: Box, count: int) -> None:
    box.squares = resized(box.squares, most(count, 1))
    for at in range(count):
        box.squares[at] = square(at)
    box.count, box.pair.small, box.pair.half = count, count + 250, count / 2

def operate(box: Box, count: int, at: int) -> int:
    fill(box, count)
    return box.squares[at]

run, box = entry_point(operate)[0], Box()
address = ctypes.addressof(box)
"""
SHOW = "print(run(address, 5, 3), box.squares.view().tolist(), box.pair.small, box.pair.half)"
SHOWN = "9 [0, 1, 4, 9, 16] 255 2.5\n"


@pytest.fixture
def run(tmp_path):
    """Run the program on a copy of the package. Return its output, and whether it compiled."""
    unwanted = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(streamtree.__file__).parent, tmp_path / "streamtree", ignore=unwanted)
    usual = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA")}
    usual |= {"XDG_CACHE_HOME": str(tmp_path / "home"), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(last_lines=SHOW, program=PROGRAM, **environment):
        (tmp_path / "program.py").write_text(program + last_lines)
        result = subprocess.run(
            [sys.executable, "-c", "import program"],
            env=usual | environment,
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        return result.stdout or result.stderr, "compiling" in result.stderr

    return run


@pytest.mark.slow
def test_the_engine_is_kept_until_it_is_damaged_or_its_source_changes(run, tmp_path):
    assert [run(), run()] == [(SHOWN, True), (SHOWN, False)]
    (kept,) = tmp_path.rglob("streamtree-engine-*")
    for damaged in (b"", kept.read_bytes()[:-9] + b"something"):
        kept.write_bytes(damaged)
        assert run() == (SHOWN, True)
    assert run() == (SHOWN, False)
    with (tmp_path / "streamtree/engine/tree/nodes.py").open("a") as source:
        source.write("\n")
    assert run() == (SHOWN, True)


@pytest.mark.slow
def test_it_starts_where_nothing_can_be_written(run, tmp_path):
    # A file in a folder's place stops root too, unlike a lack of permission.
    (tmp_path / "streamtree/engine/__pycache__").touch()
    assert [run(), run()] == [(SHOWN, True), (SHOWN, False)]
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").touch()
    assert run() == (SHOWN, True)


@pytest.mark.slow
def test_kernels_raise_for_indexes_memory_and_lost_fractions(run):
    assert "IndexError" in run("run(address, 5, 5)", NUMBA_BOUNDSCHECK="1")[0]
    assert "TypingError" in run(program=PROGRAM.replace("square(at)", "square(at / 2)"))[0]
    failing = "try: run(address, 2**58, 0)\nexcept MemoryError: " + SHOW
    assert run(failing)[0] == SHOWN


def test_a_free_threaded_python_is_refused(monkeypatch):
    monkeypatch.setattr(sysconfig, "get_config_var", {"Py_GIL_DISABLED": 1}.get)
    with pytest.raises(StreamtreeError, match="free-threaded"):
        compiling.entry_point(len)
