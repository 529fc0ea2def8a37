"""A tree as indented text, and one record's path through it."""

from typing import Any

from streamtree.views import phrases
from streamtree.views.outline import Outline
from streamtree.views.tree import Edge, feature_of

# Deeper subtrees are printed apart, as C4.5 prints them. Indenting without end would make
# the text of a deep tree grow with the square of its size.
_LEVELS_PER_BLOCK = 16


def tree_text(outline: Outline) -> str:
    blocks: list[list[str]] = [[outline.title, *filter(None, [outline.note]), ""]]
    # For each row, where its children are printed: the block, and the lines to their left.
    places: list[tuple[list[str], str]] = []
    for row in outline.rows:
        line = f"{phrases.condition(row.edge)}: {phrases.answer(row.node, outline.classes)}"
        if row.hidden:
            line += f" [{phrases.folded(row.hidden)}]"
        block, indent = blocks[0], ""
        if row.edge is not None:
            block, indent = places[row.parent]
            line = f"{indent}{'└─' if row.is_last else '├─'} {line}"
            indent += "   " if row.is_last else "│  "
        if row.depth and not row.depth % _LEVELS_PER_BLOCK and not row.is_leaf:
            line += f" [see subtree {len(blocks)}]"
            blocks.append(["", f"Subtree {len(blocks)}"])
            places.append((blocks[-1], ""))
        else:
            places.append((block, indent))
        block.append(line)
    return "\n".join(line for block in blocks for line in block) + "\n"


def describe_path(steps: list[dict[str, Any]]) -> str:
    """Word the steps of `Outcome.paths`: each test that a record met, then where it ended."""
    lines = []
    for step in steps:
        counts = step.get("counts")
        node = step if counts is None else {"counts": list(counts.values())}
        answer = phrases.answer(node, list(counts or ()))
        if "op" in step:
            edge = Edge(feature_of(step), step["op"], step.get("value"), False, -1)
            lines.append(f"{answer}, then {phrases.condition(edge)}")
        else:
            lines.append(answer)
            for label, count in (counts or {}).items():
                lines.append(f"  {phrases.word(label)}: {phrases.weight(count)}")
    return "\n".join(lines) + "\n"
