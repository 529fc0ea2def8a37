"""A built wheel holds all that the demo needs."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.skipif(not shutil.which("uv"), reason="uv builds the wheel")
def test_the_demo_runs_from_a_wheel(tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "-o", tmp_path, ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    result = subprocess.run(
        [sys.executable, "-m", "streamtree", "demo"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert "compiling the tree engine" in result.stderr
    assert "accuracy" in result.stdout
    assert (tmp_path / "streamtree-demo/report.html").stat().st_size
    assert (tmp_path / "site/streamtree/snapshot.schema.json").exists()
