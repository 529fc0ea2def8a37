"""Taking out a test that no record passes any more, and keeping the subtree on its other side.

As a window slides along a time or a run of ids, this happens all the time.
"""

from streamtree.engine.bounds.balancing import count_links
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.primitives import move
from streamtree.engine.tree.class_counts import free_counts
from streamtree.engine.tree.layout import LEAF, NONE, Tree
from streamtree.engine.tree.nodes import free_descendants, free_node, release_slot
from streamtree.engine.updating.growing import next_in_preorder, settle

_NO_DEPTH_LIMIT = 2**31


@inlined
def _raise_subtree(tree: Tree, top: int) -> None:
    nodes, index = tree.nodes, tree.nodes[top].child
    while index != NONE:
        nodes[index].parent, index = top, nodes[index].sibling
    index = nodes[top].child
    while index != NONE and nodes[index].depth > nodes[top].depth:
        if nodes[index].fresh:  # it must choose as it would have, had it been read before it moved
            settle(tree, index)
            nodes = tree.nodes
        nodes[index].depth -= 1
        count_links(nodes[nodes[index].parent], nodes[index])
        index = next_in_preorder(tree, index, True)


@kernel
def splice(tree: Tree, index: int) -> bool:
    """Put a node's only child with rows in its place. Return whether it had such a child."""
    store, node = tree.store, tree.nodes[index]
    # Under these settings, what a node must be depends on its depth.
    if node.kind == LEAF or store.tolerance == 0 or store.max_depth < _NO_DEPTH_LIMIT:
        return False
    kept, empty = node.child, tree.nodes[node.child].sibling
    if empty != NONE and tree.nodes[kept].size == 0:
        kept, empty = empty, kept
    if tree.nodes[kept].size < node.size:
        return False
    if tree.nodes[kept].fresh:
        settle(tree, kept)
    if empty != NONE:
        free_descendants(tree, empty)
        free_node(tree, empty)
    node, width = tree.nodes[index], tree.floors.width
    parent, sibling, branch, links = node.parent, node.sibling, node.branch, node.search.links_above
    free_counts(tree, node)
    move(tree.nodes, index, kept, 1)
    move(tree.floors, index * width, kept * width, width)
    move(tree.cores, index * width, kept * width, width)
    release_slot(tree, kept)
    node.parent, node.sibling, node.branch, node.search.links_above = parent, sibling, branch, links
    node.depth -= 1
    _raise_subtree(tree, index)
    return True
