"""A tree in Graphviz's DOT language."""

from streamtree.views import conditions, phrases
from streamtree.views.colours import colour
from streamtree.views.outline import Outline
from streamtree.views.tree import commonest, counts_of

_LONGEST_LINE = 100  # characters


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
        lines.append(f"    label={_label(outline.title, *outline.notes)};")
        for place, row in enumerate(outline.rows):
            lines.append(f"    t{tree}n{place} [{_attributes(place, outline)}];")
            if row.edge is not None:
                label = _label(conditions.comparison(row.edge))
                lines.append(f"    t{tree}n{row.parent} -> t{tree}n{place} [label={label}];")
        lines.append("  }")
    return "\n".join([*lines, "}", ""])


def _attributes(place: int, outline: Outline) -> str:
    row = outline.rows[place]
    answer = outline.answer(row)
    if not row.is_leaf and (test := outline.rows[place + 1].edge):
        return (
            f"label={_label(phrases.word(conditions.subject(test.feature, test.meaning)), answer)}"
        )
    attributes = f"label={_label(answer, phrases.folded(row.hidden))}"
    if counts := counts_of(row.node):
        attributes += f', fillcolor="{colour(commonest(counts))}55"'
    return attributes


def _label(*texts: str) -> str:
    lines = [line for text in texts if text for line in phrases.wrapped(text, _LONGEST_LINE)]
    # Graphviz expands backslash escapes and HTML entities even in a quoted string.
    lines = [line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines]
    # It refuses a very long string, but not the sum of many short ones.
    return '"' + '\\n" + "'.join(lines) + '"' if len(lines) > 3 else '"' + "\\n".join(lines) + '"'
