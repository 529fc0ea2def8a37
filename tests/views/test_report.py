import pytest

from streamtree import views
from streamtree.base.escape import printable
from tests.views import documents
from tests.views.documents import HOSTILE, leaves, tree
from tests.views.pages import at_both_widths, during_run, story, texts


def test_the_page_opens_on_the_newest_snapshot(open_page):
    page = open_page(views.report(story()))
    assert texts(page, "h1") == ["Decision tree for “buys”"]
    assert texts(page, "#figures .value") == ["400", "87.5%", "3", "1"]
    assert texts(page, "#tree .words")[1:] == ["height <= 2", "height > 2 or missing"]
    assert texts(page, "#tree .answer") == ["no62.5%", "no100.0%", "yes75.0%"]
    assert texts(page, ".importance") == ["height100.0%"]
    assert texts(page, "#confusion th[scope=row]") == ["no", "yes"]
    assert texts(page, "#confusion td span") == ["20", "3", "7", "200"]
    assert texts(page, "#confusion td small") == ["87.0%", "13.0%", "3.4%", "96.6%"]
    bar = page.locator("#tree .shares").last
    share = bar.locator("i").last.bounding_box()["width"] / bar.bounding_box()["width"]
    assert share == pytest.approx(0.75, abs=0.01)


def test_the_slider_marks_what_changed(open_page):
    page = open_page(views.report(story()))
    badges = []
    for place in range(4):
        page.fill("#slider", str(place))
        assert f"{place + 1}00 records" in page.text_content("#moment")
        badges.append(texts(page, ".change"))
    assert badges == [[], ["new split"], ["split moved"], ["restructured"]]
    page.click("#earlier")
    assert texts(page, ".was") == ["the next test was age <= 30.5"]


def test_the_chart_places_its_curves_and_drifts_and_picks_a_snapshot(open_page):
    page = open_page(views.report(story()))
    assert texts(page, "#history li") == [
        "tree 87.5%",
        "repeat the last label about 50.0%",
        "majority class about 60.0%",
        "Drift at record 300: 25 older records dropped.",
    ]
    chart = page.locator(".chart").bounding_box()
    level = page.locator(".level", has_text="90%").bounding_box()
    top = page.locator("polyline.model").evaluate("line => line.getBoundingClientRect().top")
    assert top == pytest.approx(level["y"], abs=3)
    drift = page.locator(".drift").bounding_box()
    assert drift["x"] + drift["width"] / 2 == pytest.approx(
        chart["x"] + 0.75 * chart["width"], abs=2
    )
    page.click(".chart", position={"x": chart["width"] / 2, "y": 20})
    assert "Snapshot 2 of 4" in page.text_content("#moment")


def test_nodes_fold_by_mouse_and_keyboard_and_stay_so_along_the_slider(open_page):
    page = open_page(views.report(story()))
    rows = page.locator("#tree .node")
    rows.first.click()
    assert rows.count() == 1
    page.click("#earlier")
    assert rows.count() == 1
    rows.first.press("ArrowRight")
    page.keyboard.press("ArrowDown")
    assert (rows.count(), texts(page, ":focus .test")) == (3, ["age <= 40"])


def test_a_change_far_down_a_deep_tree_can_be_reached(open_page):
    page = open_page(views.report([documents.chain(1200), documents.chain(1201)], whole=True))
    assert "1 change inside" in page.text_content("#tree")
    page.click("#show-changes")
    assert texts(page, ".words:has(.change) > *") == [
        "x > 1199.5",
        "depth 1,200",
        "new split",
        "a leaf became 1 test",
    ]


@pytest.mark.parametrize("width", [360, 390, 1366])
def test_names_stay_text_and_the_page_fits_the_screen(open_page, width):
    names = [*HOSTILE[:-1], "long" * 100]
    confusion = {"classes": names, "counts": [[1] * len(names)] * len(names)}
    document = during_run(documents.hostile(), 400, confusion=confusion)
    document["fields"]["target"] = HOSTILE[1] * 3
    page = open_page(views.report([documents.ages(), document]), width)
    assert texts(page, "#classes li") == sorted(map(printable, HOSTILE), key=str.casefold)
    assert HOSTILE[1] in page.text_content("h1")
    assert page.evaluate("[window.ran, document.images.length]") == [None, 0]
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_forest_shows_the_chosen_tree(open_page):
    forest = documents.forest(documents.ages(), documents.ages(2.0, "height"))
    page = open_page(views.render(forest, "html"))
    page.select_option("#member", label="Tree 2")
    assert texts(page, "#tree .words")[1] == "height <= 2"
    assert not page.is_visible("#timeline") and not page.is_visible("#confusion-card")


def test_a_regression_shows_means_and_errors(open_page):
    document = tree([{"count": 4, "mean": -2.5}], [], task="regression")
    history = [{"records": 4, "mae": 1.5, "mean": 2.0, "repeat_last": None}]
    document["run"] = {"records": 4, "mae": 1.25, "history": history}
    page = open_page(views.render(document, "html"))
    assert texts(page, "#tree .answer") == ["-2.5"]
    assert texts(page, "#history li") == ["tree 1.25", "mean so far about 2"]
    assert "Mean error1.25" in page.text_content("#figures")


def test_an_empty_model_says_so(open_page):
    page = open_page(views.render(tree([{"counts": []}], []), "html"))
    assert texts(page, "#tree .answer") == ["nothing learned yet"]


def test_the_matrix_rounds_no_error_away(open_page):
    confusion = {"classes": ["no", "yes"], "counts": [[59_014, 10], [0, 30]]}
    page = open_page(views.report([during_run(documents.ages(), 100, confusion=confusion)]))
    assert texts(page, "#confusion small") == [">99.9%", "<0.1%", "100.0%"]


def test_rare_classes_share_a_row_of_the_matrix(open_page):
    confusion = {"classes": list(range(100)), "counts": [[row] * 100 for row in range(100)]}
    page = open_page(views.report([during_run(documents.ages(), 100, confusion=confusion)]))
    assert texts(page, "#confusion th[scope=row]")[-2:] == ["99", "71 others"]
    cells = [int(cell.replace(",", "")) for cell in texts(page, "#confusion td span")]
    assert sum(cells) == 100 * sum(range(100))


@at_both_widths
def test_a_drift_opens_the_snapshot_of_its_cut_or_says_that_none_was_kept(open_page, width):
    drifts = [{"record": 200, "dropped": 150, "time": "2026-03-01T12:00:00+01:00"}]
    drifts.append({"record": 310, "dropped": 1})
    run = story()
    run[-1]["run"]["drifts"] = drifts
    page = open_page(views.report(run), width)
    page.locator(".drift").first.tap()
    assert "200 records" in page.text_content("#moment")
    assert page.text_content("#cut") == (
        "Drift at record 200, on 2026-03-01 11:00:00 UTC: 150 older records dropped. "
        "This snapshot was taken at that cut."
    )
    page.locator("#drifts button").last.press("Enter")
    assert "400 records" in page.text_content("#moment")
    assert page.text_content("#cut").endswith("was kept; this one is 90 records later.")


def test_changes_that_pruning_hides_are_marked_where_they_are_folded(open_page):
    page = open_page(views.report([documents.chain(300), documents.chain(301)], max_nodes=9))
    page.click("#show-changes")
    assert "300 tests became 301: 300 unchanged, 1 new." in page.text_content("#tree-notes")
    (row,) = texts(page, ".words:has(.inside)")
    assert row.endswith("nodes pruned1 change inside")


def test_a_forest_says_what_is_weighted_and_what_covers_all_its_trees(open_page):
    forest = documents.forest(documents.ages(), documents.frauds() | {"classes": ["no", "yes"]})
    page = open_page(views.report([during_run(forest | {"held": 4}, 100)]))
    assert texts(page, "#tree-title, #weight-heading") == [
        "Tree 1 of 2: 3 nodes, weight 8",
        "Weight",
    ]
    assert "each of the 4 held records a random number of times" in page.text_content("#tree-notes")
    page.select_option("#member", label="Tree 2")
    assert texts(page, "h2:has(.scope):visible") == [
        "Rolling accuracy whole forest",
        "Rules that find a rare class tree 2 only",
        "Feature importance whole forest",
        "Confusion matrix whole forest",
    ]


def test_classes_sort_as_people_count(open_page):
    classes = ["1", "10", "2"]
    confusion = {"classes": classes, "counts": [[1, 2, 3], [4, 5, 6], [7, 8, 9]]}
    document = during_run(tree(leaves([1, 2, 3]), classes), 100, confusion=confusion)
    page = open_page(views.report([document]))
    for names in ("#classes li", "#confusion th[scope=row]", "#confusion th[scope=col]"):
        assert texts(page, names) == ["1", "2", "10"]
    assert "".join(texts(page, "#confusion td span")) == "132798465"


@at_both_widths
def test_a_regressions_bars_start_at_zero_on_a_stated_scale(open_page, width):
    root = documents.split(None, "x", 0.5, 1) | {"count": 2, "mean": 10.0}
    del root["counts"]
    below = [{"count": 1, "mean": -10.0}, {"count": 1, "mean": 30.0}]
    page = open_page(views.render(tree([root, *below], [], task="regression"), "html"), width)
    assert texts(page, "#shares-heading span") == ["-10", "30"]
    for row, (start, end) in enumerate([(0.25, 0.5), (0, 0.25), (0.25, 1)]):
        track = page.locator(".means").nth(row)
        whole, bar, zero = (each.bounding_box() for each in (track, *track.locator("i").all()))
        edges = [bar["x"], bar["x"] + bar["width"], zero["x"]]
        shares = [(x - whole["x"]) / whole["width"] for x in edges]
        assert shares == pytest.approx([start, end, 0.25], abs=0.02)


@at_both_widths
def test_a_rare_class_gets_its_rules_scores_curves_and_helpers(open_page, width):
    scores = {"positive": True, "precision": 0.5, "recall": 0.25, "roc_auc": 0.83}
    scores |= {"average_precision": 0.3, "log_loss": 0.04}
    curve = {"threshold": [0.8, 0.1], "precision": [1.0, 0.2], "recall": [0.1, 1.0]}
    bins = {"predicted": [0.01, 0.4, None], "observed": [0.02, 0.3, None], "count": [90, 10, 0]}
    document = during_run(
        documents.frauds(),
        100,
        **scores,
        baselines={"majority": 0.99, "repeat_last": 0.98},
        precision_recall=curve,
        calibration=bins,
    )
    strongest = [
        {"feature": 'note has "gift"', "strength": 0.5},
        {"feature": "age", "strength": 0.25},
    ]
    summary = {"shares": {"tree": 0.6, "bayes": 0.4}, "strongest": strongest}
    page = open_page(views.report([document | {"helpers": {"summary": summary}}]), width)
    figures = dict(zip(texts(page, "#figures dt"), texts(page, "#figures .value"), strict=True))
    names = ["Precision", "Recall", "ROC AUC", "Average precision", "Log loss"]
    assert [figures[name] for name in names] == ["50.0%", "25.0%", "0.830", "0.300", "0.040"]
    assert "repeat the last label: 98.0%\nmajority class: 99.0%" in page.text_content("#figures")
    assert texts(page, "#rules li:first-child > *") == [
        "true in 23.1% of 260 records: lift 23.1, recall 60.0%",
        "if amount > 500",
    ]
    line = page.locator("#precision-recall polyline.model").get_attribute("points")
    assert line.startswith("100,0 1000,800")
    assert texts(page, "#precision-recall tbody tr") == ["0.8100.0%10.0%", "0.120.0%100.0%"]
    assert texts(page, "#calibration tbody tr") == ["1.0%2.0%90", "40.0%30.0%10"]
    assert texts(page, "#history li")[0] == "tree with helpers 87.5%"
    assert texts(page, "#helpers .importance") == [
        "tree60.0%",
        "naive Bayes40.0%",
        'note has "gift"50.0%',
        "age25.0%",
    ]
    assert page.evaluate("document.documentElement.scrollWidth") == width
