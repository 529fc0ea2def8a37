"""What one running server answers."""

import json

import pytest

from streamtree import ITIClassifier
from streamtree.base.limits import MAX_NESTING
from streamtree.serving.answers import MAX_BODY_BYTES, MAX_RECORDS
from tests.serving.server import Server
from tests.views import documents

pytestmark = pytest.mark.slow

FRESH = [x for x, _ in documents.random_records(1, 100)]


@pytest.fixture(scope="module")
def model():
    model = ITIClassifier()
    for x, y in documents.random_records(0, 600):
        model.learn_one(x, y)
    return model


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model.snapshot().save(folder / "tree.json")
    server = Server("tree.json", folder)
    try:
        yield server.listening()
    finally:
        server.kill()


def test_it_listens_on_loopback_and_is_alive_and_ready(server):
    assert server.host == "127.0.0.1"
    assert [server.send("GET", path)[0] for path in ("/healthz", "/readyz")] == [200, 200]


def test_a_record_and_a_list_get_the_models_own_answers(server, model):
    expected = [
        {"prediction": model.predict_one(x), "probabilities": model.predict_proba_one(x)}
        for x in FRESH
    ]
    assert server.predict(FRESH) == expected
    assert server.predict(FRESH[0]) == expected[0]
    assert server.predict([]) == []


@pytest.mark.parametrize("body", [b'\xef\xbb\xbf{"b": 0.5}', b'{"a": NaN, "b": 0.5, "c": null}'])
def test_json_is_taken_as_programs_write_it(server, body):
    assert server.post(body) == (200, server.predict({"b": 0.5}))


def nested(levels):
    return '{"z":' * levels + "1" + "}" * levels


BAD_REQUESTS = {
    "empty": (b"", "", 400, "not JSON"),
    "cut": (b'{"a": ', "", 400, "not JSON"),
    "binary": (b'{"c": "\xff"}', "", 400, "not JSON"),
    "half a letter": (rb'{"c": "\ud800"}', "", 400, "surrogate"),
    "a number": (b"7", "", 400, "a JSON object, or a list"),
    "a list of more": (b"[{}, 7]", "", 400, "record 2: a record must be a JSON object"),
    "a word for a number": (b'[{}, {}, {"a": "abc"}]', "", 400, "record 3: "),
    "deep": (nested(MAX_NESTING + 1), "", 400, "limit of 64 levels"),
    "deep in a list": (f"[{{}}, {nested(MAX_NESTING + 1)}]", "", 400, "limit of 64 levels"),
    "bottomless": (b"[" * 10**6, "", 400, "limit of 64 levels"),
    "large": (b" " * MAX_BODY_BYTES + b"{}", "", 413, "8,388,608 bytes"),
    "large, in chunks": ([b" " * 2**20] * 9, "", 413, "8,388,608 bytes"),
    "long": (json.dumps([{}] * (MAX_RECORDS + 1)), "", 413, "100,000 records"),
    "explain": (b"{}", "?explain=maybe", 400, "true or false"),
    "misspelt": (b"{}", "?kye=a", 400, "key and explain"),
    "key": (b"{}", "?key=a", 400, "files hold only one"),
}


@pytest.mark.parametrize("name", BAD_REQUESTS)
def test_a_bad_request_gets_its_reason_and_the_next_an_answer(server, name):
    body, query, status, reason = BAD_REQUESTS[name]
    with server.connect() as connection:
        connection.request("POST", f"/predict{query}", body)
        response = connection.getresponse()
        assert response.status == status
        assert reason in json.load(response)["error"]
        connection.request("POST", "/predict", b"{}")
        assert connection.getresponse().status == 200


def test_a_body_at_the_limits_is_answered(server):
    assert server.post(nested(MAX_NESTING).ljust(MAX_BODY_BYTES)) == (200, server.predict({}))


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [("GET", "/", 404), ("POST", "/predict/more", 404), ("GET", "/predict", 405)],
)
def test_other_paths_and_methods_are_refused_in_json(server, method, path, status):
    answered, body = server.send(method, path)
    assert answered == status and "/predict" in json.loads(body)["error"]


def test_metrics_count_requests_and_records(server):
    def counts():
        by_status = (server.metric("requests_total", status=status) for status in ("200", "400"))
        return [
            *by_status,
            server.metric("predicted_total"),
            server.metric("request_seconds_count"),
        ]

    before = counts()
    server.predict(FRESH[:3])
    server.post(b"{")
    assert [new - old for new, old in zip(counts(), before, strict=True)] == [1, 1, 3, 1]


def test_a_port_in_use_is_named(server, command, model):
    model.snapshot().save("tree.json")
    error = command(f"serve tree.json --port {server.port}", status=1).err
    assert f"cannot listen on 127.0.0.1:{server.port}" in error


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("absent.json --port 0", 1, "absent.json"),
        (". --port 70000", 2, "--port"),
        (". --port 0 --host ''", 2, "--host"),
        (". --port 0 --key a", 2, "--key"),
    ],
)
def test_a_wrong_start_names_its_cause(command, line, status, cause):
    assert cause in command(f"serve {line}", status).err
