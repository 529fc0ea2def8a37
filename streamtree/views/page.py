"""The frame of a self-contained HTML page."""

import base64
import hashlib
from importlib import resources

from streamtree.base.escape import markup


def asset(name: str) -> str:
    return (resources.files("streamtree.views") / "assets" / name).read_text(encoding="utf-8")


def page(title: str, body: str, *, style: str = "", script: str = "") -> str:
    """Wrap `body` in a page whose policy lets it fetch nothing, and run nothing but `script`."""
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
<style>{asset("page.css")}{style}</style>
</head>
<body>
<main>
<header><p class="brand">streamtree</p><h1>{markup(title)}</h1></header>
{body}
</main>
<script>{script}</script>
</body>
</html>
"""
