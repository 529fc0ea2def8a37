import json
import shlex
import subprocess
from pathlib import Path

import pytest

TUTORIAL = Path(__file__).parents[2] / "docs/tutorial.md"


@pytest.mark.slow
def test_the_tutorial_ends_with_a_request_that_finds_the_sky(command, serve):
    command("demo")
    server = serve("streamtree-demo/snapshots")
    last = TUTORIAL.read_text().splitlines()[-2]
    words = shlex.split(last.replace("localhost:8000", f"{server.host}:{server.port}"))
    assert words[0] == "curl"
    answer = subprocess.run([*words, "--noproxy", "*"], capture_output=True, check=True).stdout
    assert json.loads(answer)["prediction"] == "sky"
