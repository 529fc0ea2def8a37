"""The frame of a self-contained HTML page."""

import base64
import hashlib
from importlib import resources
from typing import Any

from streamtree.base import jsonio
from streamtree.base.escape import markup


def asset(name: str) -> str:
    return (resources.files("streamtree.views") / "assets" / name).read_text(encoding="utf-8")


def page(title: str, body: str, data: Any, styles: list[str], scripts: list[str]) -> str:
    """Wrap `body` in a page whose policy lets it fetch nothing, and run nothing but our scripts.

    `styles` and `scripts` name assets. The scripts find `data` under that name.
    """
    style = "".join(map(asset, ["page.css", *styles]))
    script = "".join(map(asset, ["page.js", "chart.js", *scripts]))
    # With no "<" in it, no text can end the script element that holds it.
    held = jsonio.dumps(data).decode().replace("<", "\\u003c")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = (
        f"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'; "
        "base-uri 'none'; form-action 'none'"
    )
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{markup(title)} · streamtree</title>
<style>{style}</style>
</head>
<body>
<main>
<header><p class="brand">streamtree</p><h1>{markup(title)}</h1></header>
{body}
</main>
<script type="application/json" id="data">{held}</script>
<script>{script}</script>
</body>
</html>
"""
