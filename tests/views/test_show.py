import json
from pathlib import Path

import pytest

from streamtree import views
from tests.views import documents


def save(document, path="tree.json"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps(document))


@pytest.mark.parametrize("format", views.FORMATS)
def test_a_file_is_shown_in_each_format(command, format):
    save(documents.hostile())
    expected = views.render(documents.hostile(), format)
    assert command(f"show tree.json --format {format}").out == expected


def test_a_large_tree_is_pruned_unless_asked_for_whole(command):
    save(documents.chain(3000))
    assert "of 6,001 nodes shown, pruned for reading" in command("show tree.json").out
    assert command("show tree.json --whole --format rules").out.count("\nif ") == 3001


def test_a_folder_shows_its_newest_and_its_report_leaves_out_a_damaged_one(command):
    save(documents.ages(1.5), "trees/snapshot-000000000009.json")
    save("damaged", "trees/snapshot-000000000010.json")
    save(documents.ages(2.5), "trees/snapshot-000000000100.json")
    save(documents.ages(3.5), "trees/zebra.json")
    assert "age <= 2.5" in command("show trees").out
    page, complaint = command("show trees --format html")
    assert page == views.report([documents.ages(1.5), documents.ages(2.5)])
    assert "snapshot-000000000010.json" in complaint


def test_one_tree_of_a_forest(command):
    save(documents.forest(documents.ages(1.5), documents.ages(2.5)))
    shown = command("show tree.json --tree 2").out
    assert shown.startswith("Tree 2 of 2: 3 nodes, weight 8\nCounts are weights")
    assert "age <= 2.5" in shown and "age <= 1.5" not in shown
    assert "from 1 to 2" in command("show tree.json --tree 3", status=2).err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(documents.ages())[:-20], "tree.json"),
        (json.dumps(documents.ages() | {"format": "streamtree.tree/99"}), "streamtree.tree/99"),
        (json.dumps(documents.ages() | {"classes": ["no"]}), "tree.json"),
        (json.dumps(documents.ages() | {"run": {"records": "many"}}), "run"),
        (json.dumps(documents.ages() | {"run": {"history": [1]}}), "run"),
    ],
)
def test_a_damaged_or_newer_snapshot_gets_one_line(command, text, cause):
    Path("tree.json").write_text(text)
    out, err = command("show tree.json --format html", status=1)
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err


def test_nothing_to_show(command):
    assert "no snapshot yet" in command("show .", status=1).err
    assert "absent.json" in command("show absent.json", status=1).err
