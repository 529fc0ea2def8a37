import pytest

from streamtree import views
from streamtree.base.escape import printable
from tests.views import documents
from tests.views.documents import HOSTILE, leaves, tree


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


def test_the_page_opens_on_the_newest_snapshot(open_page):
    page = open_page(views.report(story()))
    assert texts(page, "h1") == ["Decision tree for “buys”"]
    assert texts(page, "#figures .value") == ["400", "87.5%", "3", "1"]
    assert texts(page, "#tree .words")[1:] == ["height <= 2", "height > 2 or missing"]
    assert texts(page, "#tree .answer") == ["no63%", "no100%", "yes75%"]
    assert texts(page, ".importance") == ["height100.0%"]
    assert texts(page, "#confusion th[scope=row]") == ["no", "yes"]
    assert texts(page, "#confusion td") == ["20", "3", "7", "200"]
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
    assert page.get_attribute(".change", "title") == "threshold was 30.5"


def test_the_chart_places_its_curves_and_drifts_and_picks_a_snapshot(open_page):
    page = open_page(views.report(story()))
    assert texts(page, "#history li") == [
        "tree",
        "repeat the last label",
        "majority class",
        "drift (1)",
    ]
    chart = page.locator(".chart").bounding_box()
    level = page.locator(".level", has_text="90%").bounding_box()
    top = page.locator("polyline.model").evaluate("line => line.getBoundingClientRect().top")
    assert top == pytest.approx(level["y"], abs=3)
    drift = page.locator(".drift").bounding_box()
    assert drift["x"] == pytest.approx(chart["x"] + 0.75 * chart["width"], abs=2)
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
    assert (rows.count(), texts(page, ":focus .words")) == (3, ["age <= 40"])


def test_a_change_far_down_a_deep_tree_can_be_reached(open_page):
    page = open_page(views.report([documents.chain(1200), documents.chain(1201)], whole=True))
    assert "1 change inside" in page.text_content("#tree")
    page.click("#show-changes")
    assert texts(page, ".words:has(.change)") == ["x > 1199.5depth 1,200new split"]


@pytest.mark.parametrize("width", [360, 1366])
def test_names_stay_text_and_the_page_fits_the_screen(open_page, width):
    names = [*HOSTILE[:-1], "long" * 100]
    confusion = {"classes": names, "counts": [[1] * len(names)] * len(names)}
    document = during_run(documents.hostile(), 400, confusion=confusion)
    document["fields"]["target"] = HOSTILE[1] * 3
    page = open_page(views.report([documents.ages(), document]), width)
    assert texts(page, "#classes li") == list(map(printable, HOSTILE))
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
    assert texts(page, "#history li") == ["tree", "mean so far"]
    assert "Mean error1.25" in page.text_content("#figures")


def test_an_empty_model_says_so(open_page):
    page = open_page(views.render(tree([{"counts": []}], []), "html"))
    assert texts(page, "#tree .answer") == ["nothing learned yet"]


def test_rare_classes_share_a_row_of_the_matrix(open_page):
    confusion = {"classes": list(range(100)), "counts": [[row] * 100 for row in range(100)]}
    page = open_page(views.report([during_run(documents.ages(), 100, confusion=confusion)]))
    assert texts(page, "#confusion th[scope=row]")[-2:] == ["99", "71 others"]
    cells = [int(cell.replace(",", "")) for cell in texts(page, "#confusion td")]
    assert sum(cells) == 100 * sum(range(100))
