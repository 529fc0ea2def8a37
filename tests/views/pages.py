"""Snapshots of a run, and what a browser makes of their report."""

import pytest

from tests.views import documents
from tests.views.documents import leaves, tree

at_both_widths = pytest.mark.parametrize("width", [390, 1366])


def during_run(document, records, **more):
    history = [
        {"records": at, "accuracy": 0.9, "majority": 0.6, "repeat_last": 0.5}
        for at in range(100, records + 1, 100)
    ]
    confusion = {"classes": ["yes", "no"], "counts": [[records // 2, 7], [3, 20]]}
    run = {"records": records, "learned": records, "rejected": 0, "accuracy": 0.875}
    run |= {"time": "2026-01-02T03:04:05+00:00", "history": history, "confusion": confusion}
    return document | {"fields": {"target": "buys"}, "run": run | more}


def story():
    return [
        during_run(tree(leaves([5, 3])), 100),
        during_run(documents.ages(), 200),
        during_run(documents.ages(40.0), 300),
        during_run(documents.ages(2.0, "height"), 400, drifts=[{"record": 300, "dropped": 25}]),
    ]


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def is_in_sight(locator):
    """Tell whether the element is what a finger would hit, at its middle and near its edges."""
    return locator.evaluate(
        """element => {
            const { left, top, width, height } = element.getBoundingClientRect();
            return [0.1, 0.5, 0.9].every((down) =>
                element.contains(document.elementFromPoint(left + width / 2, top + height * down)));
        }"""
    )


def letter_boxes(locator, letters):
    """Return where the first of each of these letters is drawn, in an element's text."""
    return locator.evaluate(
        """(element, letters) => [...letters].map((letter) => {
            const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
            while (!walker.nextNode().data.includes(letter));
            const [range, at] = [new Range(), walker.currentNode.data.indexOf(letter)];
            range.setStart(walker.currentNode, at);
            range.setEnd(walker.currentNode, at + 1);
            return range.getBoundingClientRect().toJSON();
        })""",
        letters,
    )
