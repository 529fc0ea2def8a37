"""What a reader can see and reach in the pages, on a phone and on a laptop."""

import pytest

from streamtree import views
from streamtree.compare.results import Result, results_page, table_text
from tests.views import documents
from tests.views.pages import at_both_widths, during_run, is_in_sight, letter_boxes, texts


def with_matrix(classes):
    confusion = {"classes": classes, "counts": [[1000] * len(classes)] * len(classes)}
    return views.report([during_run(documents.ages(), 100, confusion=confusion)])


def deep_run(classes=("no", "yes")):
    deep = documents.chain(28) | {"classes": list(classes)}
    return views.report([during_run(deep, 100), during_run(deep, 200)])


def scroll_to_the_end(box):
    box.scroll_into_view_if_needed()
    return box.evaluate("box => (box.scrollTo(1e5, 1e5), box.scrollLeft + box.scrollTop)")


@at_both_widths
def test_the_matrix_keeps_its_headings_when_scrolled(open_page, width):
    page = open_page(with_matrix([f"class {number}" for number in range(30)]), width)
    assert scroll_to_the_end(page.locator("#confusion-card .scroll")) > 100
    for scope in ("row", "col"):
        assert is_in_sight(page.locator(f"#confusion th[scope={scope}]").last)


@at_both_widths
def test_japanese_headings_read_downward(open_page, width):
    page = open_page(with_matrix(["不正な取引", "正常な取引", "保留の取引", "返金の取引"]), width)
    first, last = letter_boxes(page.locator("th[scope=col]", has_text="不正"), "不引")
    assert first["y"] < last["y"]


@at_both_widths
def test_long_names_are_shown_whole(open_page, width):
    names = [f"{'customer.billing.address.' * 4}{end}" for end in ("city", "town")]
    document = documents.ages(feature=names[0]) | {"classes": names}
    confusion = {"classes": names, "counts": [[1, 2], [3, 4]]}
    page = open_page(views.report([during_run(document, 100, confusion=confusion)]), width)
    assert texts(page, "#confusion th[scope=col]") == ["#1", "#2"]
    for name in page.locator(".test, .name, #confusion th[scope=row] span").all():
        assert name.evaluate("name => name.scrollWidth <= name.clientWidth + 1")
    assert texts(page, "#tree .name")[1:] == names
    assert page.evaluate("document.documentElement.scrollWidth") == width


@pytest.mark.parametrize("format", ["html", "svg"])
def test_a_right_to_left_name_leaves_its_operator_and_number_in_order(open_page, format):
    page = open_page(views.render(documents.ages(7.0, "גיל"), format))
    condition = page.locator(".test, text", has_text="<=").first
    lefts = [box["x"] for box in letter_boxes(condition, "ג<=7")]
    assert lefts == sorted(lefts)


@at_both_widths
def test_deep_rows_have_their_own_indent_and_their_whole_class(open_page, width):
    page = open_page(deep_run(["legitimate", "suspicious"]), width)
    page.click("#expand")
    lefts = page.locator("#tree .words").evaluate_all(
        "rows => rows.map((row) => row.getBoundingClientRect().left)"
    )
    by_depth = lefts[::2]
    assert len(by_depth) == 29 and by_depth == sorted(set(by_depth))
    name = page.locator("#tree .name").last
    assert name.bounding_box()["height"] < 25
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth")


@at_both_widths
def test_the_focused_row_stays_in_sight_and_shows_its_path(open_page, width):
    page = open_page(deep_run(), width)
    page.click("#expand")
    page.locator("#tree .node").first.press("End")
    assert texts(page, "#path li") == [" all records", *(f"x > {n}.5" for n in range(28))]
    assert is_in_sight(page.locator("#inspector"))
    for _ in range(40):
        page.keyboard.press("ArrowUp")
        assert is_in_sight(page.locator(":focus"))


def test_a_touch_shows_a_rows_counts_and_nothing_needs_a_hover(open_page):
    page = open_page(deep_run(), 390)
    rows = page.locator("#tree .node").count()
    page.locator("#tree .words").first.tap()
    assert texts(page, "#counts li") == ["no: 15", "yes: 14"]
    assert page.locator("#tree .node").count() == rows
    assert page.locator("body [title], body title").count() == 0


def race():
    def result(model, mae, speed, spike=None):
        curve = [(100 * step, mae + step % 2) for step in range(1, 41)]
        curve[20] = (2100, spike or mae)
        figures = {"mae": mae, "rmse": 2 * mae, "r2": 1 / mae, "records_per_second": speed}
        return Result(model, "river", figures | {"memory_bytes": 2**20 * mae}, curve, None)

    return [result("linear", 30, 900, spike=1e9), result("knn", 20, 5), result("regressor", 10, 70)]


def test_the_compare_table_is_sorted_and_marks_the_best():
    rows = [line.split() for line in table_text(race()).splitlines()[1:4]]
    assert [row[0] for row in rows] == ["regressor", "knn", "linear"]
    assert [[cell for cell in row if "*" in cell] for row in rows] == [
        ["10*", "20*", "0.100*", "KiB*"],
        [],
        ["900*"],
    ]


@at_both_widths
def test_a_spike_flattens_no_curve_and_the_legend_isolates_one(open_page, width):
    page = open_page(results_page(race(), "A race", ""), width)
    assert texts(page, ".level")[-1] == "35"
    assert texts(page, ".cut") == ["Above the chart: linear reaches 1B."]
    page.locator(".curves button", has_text="knn").tap()
    assert page.locator("polyline").count() == 1
    assert [texts(page, ".level")[end] for end in (0, -1)] == ["20", "21"]


def test_the_compare_table_sorts_by_any_column_and_keeps_its_names_when_scrolled(open_page):
    page = open_page(results_page(race(), "A race", ""), 390)
    assert texts(page, "tbody th") == ["regressor", "knn", "linear"]
    assert texts(page, ".best") == ["10", "20", "0.100", "10,240 KiB", "900"]
    page.locator("thead button", has_text="records/s").press("Enter")
    assert texts(page, "tbody th") == ["linear", "regressor", "knn"]
    assert scroll_to_the_end(page.locator(".scroll")) > 50
    assert is_in_sight(page.locator("tbody th").last)
