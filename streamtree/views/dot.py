"""A tree in Graphviz's DOT language."""

from streamtree.views import phrases
from streamtree.views.colours import colour
from streamtree.views.outline import Outline, Row
from streamtree.views.tree import commonest, counts_of, feature_of

_LONGEST_LINE = 120  # characters; Graphviz refuses very long strings


def dot_source(outlines: list[Outline]) -> str:
    lines = [
        "digraph tree {",
        '  graph [fontname="Helvetica", labelloc=t, ordering=out, color="#c5ccd6"];',
        '  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", '
        'color="#9aa4b2", fillcolor=white];',
        '  edge [fontname="Helvetica", fontsize=10, color="#9aa4b2"];',
    ]
    for tree, outline in enumerate(outlines):
        lines.append(f"  subgraph cluster_{tree} {{")
        lines.append(f"    label={_label(outline.title, outline.note)};")
        for place, row in enumerate(outline.rows):
            lines.append(f"    t{tree}n{place} [{_attributes(row, outline)}];")
            if row.edge is not None:
                label = _label(phrases.comparison(row.edge))
                lines.append(f"    t{tree}n{row.parent} -> t{tree}n{place} [label={label}];")
        lines.append("  }")
    return "\n".join([*lines, "}", ""])


def _attributes(row: Row, outline: Outline) -> str:
    answer = phrases.answer(row.node, outline.classes)
    if not row.is_leaf:
        return f"label={_label(phrases.word(feature_of(row.node)), answer)}"
    attributes = f"label={_label(answer, phrases.folded(row.hidden))}"
    if counts := counts_of(row.node):
        attributes += f', fillcolor="{colour(commonest(counts))}55"'
    return attributes


def _label(*lines: str) -> str:
    # Graphviz expands backslash escapes and HTML entities even in a quoted string.
    text = "\n".join([phrases.clipped(line, _LONGEST_LINE) for line in lines if line])
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + text.replace("\n", "\\n") + '"'
