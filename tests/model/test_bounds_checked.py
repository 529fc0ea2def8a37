"""The model's tests once more, with every index in every kernel checked."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_no_kernel_reads_or_writes_out_of_bounds():
    folder = Path(__file__).parent
    names = ("oracle", "promises", "cases", "forgetting", "caches", "wide", "changes", "helpers")
    tests = [folder / f"test_{name}.py" for name in (*names, "threads")]
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "STREAMTREE_TEST_EFFORT": "0.25"}
    command = [sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *tests]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:]
