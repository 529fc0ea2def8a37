"""Starting a tree over from the store, and discarding what it knows of rival tests."""

from streamtree.engine.bounds.probing import schedule_probe
from streamtree.engine.jit.compiling import inlined, kernel
from streamtree.engine.jit.hashing import SEED_RANGE
from streamtree.engine.jit.primitives import resized, with_width
from streamtree.engine.tree.layout import LEAF, NONE, Tree
from streamtree.engine.tree.ledgers import close_all_ledgers
from streamtree.engine.tree.nodes import clear_search, start_node
from streamtree.engine.tree.records import choice_of, sparse_choice
from streamtree.engine.tree.statistics import count_row, update_cost


@inlined
def _count_choices(tree: Tree) -> None:
    tree.n_choices = sparse_choice(tree.store) + (tree.now.held_items > 0)


@kernel
def fit_to_columns(tree: Tree) -> None:
    """Size all that has an item for each choice. What the floors held is lost."""
    work, width = tree.work, sparse_choice(tree.store) + 1
    tree.floors = with_width(resized(tree.floors, tree.nodes.length * width), width)
    tree.cores = with_width(resized(tree.cores, tree.nodes.length * width), width)
    work.chosen = resized(work.chosen, width)
    work.batched = resized(work.batched, width)
    work.tests = resized(work.tests, width)
    work.tally.starts = resized(work.tally.starts, width)


@kernel
def discard_search(tree: Tree) -> None:
    """Keep the tests, but have each node prove its bound afresh when a record next reaches it."""
    close_all_ledgers(tree)
    fit_to_columns(tree)
    _count_choices(tree)
    for index in range(tree.n_nodes):
        node = tree.nodes[index]
        balanced, links_above = node.search.balanced, node.search.links_above
        clear_search(tree, index)
        node.search.balanced, node.search.links_above = balanced, links_above
        node.search.n_choices = tree.n_choices
        if node.kind != LEAF and (index == 0 or node.parent != NONE):
            node.choice, node.gap.unmeasured = choice_of(tree.store, node.feature), True
        schedule_probe(node)


@kernel
def replant(tree: Tree) -> None:
    """Cut a tree back to a fresh root that has the held rows, whatever state its nodes are in."""
    close_all_ledgers(tree)
    tree.nodes = resized(tree.nodes, 1)
    tree.n_nodes, tree.free, tree.counts_used = 1, NONE, 0
    fit_to_columns(tree)
    _count_choices(tree)
    for room in range(tree.free_counts.length):
        tree.free_counts[room] = NONE
    for slot in range(tree.work.slots.length):
        tree.work.slots[slot] = NONE
    start_node(tree, 0)
    root = tree.nodes[0]
    root.parent = root.sibling = NONE
    root.search.n_choices, root.seed = tree.n_choices, (tree.seed + tree.now.learned) % SEED_RANGE
    for row in range(tree.now.oldest, tree.now.end):
        if tree.links[row].weight:
            tree.links[row].older = root.newest
            count_row(tree, 0, row, 1)
    update_cost(tree, 0)
    root.fresh = root.size > 0
