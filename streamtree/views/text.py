"""A tree as indented text."""

from streamtree.views import conditions, phrases
from streamtree.views.outline import Outline

# Deeper subtrees are printed apart, as C4.5 prints them. Indenting without end would make
# the text of a deep tree grow with the square of its size.
_LEVELS_PER_BLOCK = 16


def tree_text(outline: Outline) -> str:
    blocks: list[list[str]] = [[outline.title, *outline.notes, ""]]
    # For each row, where its children are printed: the block, and the lines to their left.
    places: list[tuple[list[str], str]] = []
    for row in outline.rows:
        line = f"{conditions.condition(row.edge)}: {outline.answer(row)}"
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
