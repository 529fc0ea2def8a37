"""What the views say of a model's helpers."""

from typing import Any

from streamtree.views import phrases
from streamtree.views.meanings import reading_extras
from streamtree.views.tree import Document, model_kind

_NAMES = {"bayes": "naive Bayes"}


def named_shares(shares: dict[str, Any], model: str) -> list[tuple[str, float]]:
    """Return each part's share of the answers. `model` is "tree" or "forest"."""
    names = _NAMES | {"tree": model}
    return [(names.get(name) or phrases.bare(name), float(share)) for name, share in shares.items()]


def shares_text(shares: dict[str, Any], model: str) -> str:
    return ", ".join(f"{name} {share:.0%}" for name, share in named_shares(shares, model))


def summary_of(document: Document) -> dict[str, Any] | None:
    """Return the helpers' shares and strongest features, or None if the trees answer alone."""
    return document.get("helpers", {}).get("summary")


def mix_notes(document: Document) -> list[str]:
    """Say that a view of the trees is not all there is to the answers, if it is not."""
    with reading_extras():
        if not (summary := summary_of(document)):
            return []
        return [f"Answers are a mix: {shares_text(summary['shares'], model_kind(document))}."]
