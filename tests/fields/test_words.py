"""Free text, paths and user agents become words."""

import random
import uuid

import pytest

from streamtree.base.feature_names import word_of
from streamtree.fields import Fields
from streamtree.fields.words import MAX_WORDS
from tests.files.reading import consume, messages, read


def words(row, field="x"):
    found = filter(None, map(word_of, row.features))
    return {word for name, word in found if name == field}


def of_text(text, fields=None):
    return consume(messages([{"x": text}]), fields)[0]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Timeout after 30ms on db12, timeout!", "timeout after 00ms on db00"),
        ("/api/v2/users/81234?debug=1", "api v0 users 00000 debug 0"),
        ("\x1b[31mdisk is full again\x1b[0m", "disk is full again"),
        ("curl/8.5.0", "curl 0"),
        ("Win £900 now, call 09061701461", "win £ 000 now call 00000000000"),
        ("lost lease 9f8e7d6c5b of aa:bb:cc:dd:ee:ff", "lost lease <id> of"),
        ("Le café est très chaud", "le café est très chaud"),
        ("डिस्क भर गई है", "डिस्क भर गई है"),
    ],
)
def test_text_is_split_into_words(text, expected):
    assert words(of_text(text)) == set(expected.split())


def test_text_without_spaces_gives_pairs_of_characters():
    assert {"接続", "失敗"} < words(of_text("データベースへの接続に失敗しました"))


@pytest.mark.parametrize("name", ["New York City", "Self-emp-not-inc", "SW1A 1AA", "a/b", "N/A/B"])
def test_a_name_is_a_category_unless_it_is_declared_text(name):
    assert of_text(name).features == {"x": name}
    assert "x" not in (row := of_text(name, Fields("label", text=["x"]))).features
    assert words(row)


def test_nominal_keeps_a_sentence_whole():
    text = "the quick brown fox jumps over"
    assert of_text(text, Fields("label", nominal=["x"])).features == {"x": text}


def test_text_is_found_after_a_short_first_value():
    _, row = consume(messages([{"x": "ok"}, {"x": "the disk is nearly full again"}]))
    assert words(row) == {"the", "disk", "is", "nearly", "full", "again"}


def test_a_field_that_holds_text_is_never_missing():
    rows = consume(messages([{"x": "disk is nearly full"}, {"x": "the disk is nearly full again"}]))
    assert [row.features["x"] for row in rows] == ["disk is nearly full", "<long text>"]


def test_numbers_and_ids_in_messages_do_not_flood_the_model():
    rng = random.Random(0)
    texts = [
        f"request {uuid.UUID(int=rng.getrandbits(128))} of user u{rng.randrange(10**6)} from "
        f"10.0.{rng.randrange(256)}.{rng.randrange(256)} took {rng.random() * 1000:.2f}ms, "
        f"trace {rng.getrandbits(64):016x}"
        for _ in range(2000)
    ]
    names = {name for row in consume(messages({"x": t} for t in texts)) for name in row.features}
    assert len(names) < 40


def test_a_huge_text_gives_a_bounded_number_of_words():
    text = " ".join(
        "".join(chr(103 + int(digit)) for digit in str(n)) for n in range(2 * MAX_WORDS)
    )
    assert len(words(of_text(text))) == MAX_WORDS


def test_an_access_logs_paths_and_agents_are_split(save):
    line = '::1 - - [17/May/2015:10:05:03 +0000] "GET /img/a.png HTTP/1.0" 200 7 "-" "curl/8.5"'
    (row,) = read(save(line, "access.log"), Fields("status"))
    assert (words(row, "path"), words(row, "agent")) == ({"img", "a", "png"}, {"curl", "0"})
