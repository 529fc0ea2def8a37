"""Text, rules, pictures and pages of a tree, each made from a snapshot document."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from streamtree.errors import SettingsError
from streamtree.views.dot import dot_source
from streamtree.views.if_then import Condition, Rule, rules_of, rules_text
from streamtree.views.importances import feature_importances
from streamtree.views.outline import outlines
from streamtree.views.path import describe_path
from streamtree.views.report_page import report_page
from streamtree.views.svg import svg_source
from streamtree.views.table import node_table
from streamtree.views.text import tree_text
from streamtree.views.tree import Document

__all__ = [
    "FORMATS",
    "Condition",
    "Drawing",
    "Rule",
    "describe_path",
    "drawing",
    "feature_importances",
    "node_table",
    "render",
    "report",
    "rules",
]

# Each format, with the number of nodes past which it is no longer pleasant to read.
FORMATS = {"text": 100, "rules": 100, "dot": 40, "svg": 40, "html": 500}


@dataclass(frozen=True)
class Drawing:
    """A picture of a tree, which notebooks display."""

    source: str = field(repr=False)  # in Graphviz's DOT language
    svg: str = field(repr=False)

    def _repr_svg_(self) -> str:
        return self.svg


def render(
    document: Document,
    format: str = "text",
    *,
    whole: bool = False,
    max_nodes: int | None = None,
    tree: int | None = None,
) -> str:
    """Show a tree or forest as text, rules, DOT, SVG or HTML.

    A tree of more than `max_nodes` (by default the format's own limit) is pruned in the view,
    which says so. `whole` shows every node, and `tree` one tree of a forest, counted from 1.
    """
    if format not in FORMATS:
        raise SettingsError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if format == "html":
        return report([document], whole=whole, max_nodes=max_nodes, tree=tree)
    shown = outlines(document, max_nodes=_limit(format, whole, max_nodes), tree=tree)
    if format == "dot":
        return dot_source(shown)
    if format == "svg":
        return svg_source(shown)
    return "\n".join(map(tree_text if format == "text" else rules_text, shown))


def report(
    documents: Iterable[Document],
    *,
    whole: bool = False,
    max_nodes: int | None = None,
    tree: int | None = None,
) -> str:
    """Return one self-contained HTML page about a run's snapshots, given oldest first."""
    return report_page(documents, _limit("html", whole, max_nodes), tree)


def rules(document: Document, *, max_nodes: int | None = None) -> list[Rule]:
    """Return a rule for each leaf; of the pruned tree, given `max_nodes`.

    Those that find a rare class come first, then the best supported.
    """
    return [rule for each in outlines(document, max_nodes=max_nodes) for rule in rules_of(each)]


def drawing(document: Document, max_depth: int | None = None) -> Drawing:
    """Draw every node down to `max_depth`. Without one, a large tree is pruned for reading."""
    max_nodes = _limit("svg", max_depth is not None, None)
    shown = outlines(document, max_nodes=max_nodes, max_depth=max_depth)
    return Drawing(dot_source(shown), svg_source(shown))


def _limit(format: str, whole: bool, max_nodes: int | None) -> int | None:
    if whole:
        return None
    return FORMATS[format] if max_nodes is None else max_nodes
