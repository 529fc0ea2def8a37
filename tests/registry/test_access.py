"""A registry that is down, misnamed or locked, and binary messages without one."""

import base64
import gzip
import ssl

import pytest

from streamtree.errors import SettingsError, StreamtreeError, Unavailable
from streamtree.formats import ReadOptions
from streamtree.formats.messages import MessageDecoder
from tests.kafka.test_managed import certificate
from tests.registry.producing import decode, record
from tests.registry.servers import Front

pytestmark = pytest.mark.slow
LOGIN = "tree:correct/horse@é"
BASIC = "Basic " + base64.b64encode(LOGIN.encode()).decode()
RECORDS = [{"n": 1}]


@pytest.fixture
def messages(producer):
    return producer.avro(record("Sale", n="int"), RECORDS)


@pytest.mark.parametrize("fault", ["hang up", 500, 503, 429, 404])
def test_a_registry_that_is_down_holds_up_only_new_schemas(producer, front, messages, fault):
    assert decode(messages, front.url) == RECORDS
    front.fault = fault
    assert decode(messages, front.url) == RECORDS
    messages += producer.json(RECORDS)
    with pytest.raises(Unavailable, match=front.url):
        decode(messages, front.url)
    front.fault = None
    assert decode(messages, front.url) == RECORDS * 2


def test_the_next_of_several_addresses_is_tried(front, registry, messages):
    front.fault = 503
    assert decode(messages, f"{front.url},{registry}/") == RECORDS


def test_a_wrong_address_stops_the_job_instead_of_rejecting_records(registry, messages):
    with pytest.raises(SettingsError, match="does not answer as a schema registry does"):
        decode(messages, registry.partition("/apis")[0])


@pytest.mark.parametrize(
    ("variable", "value", "in_url", "header"),
    [
        ("STREAMTREE_REGISTRY_BASIC_AUTH_USER_INFO", LOGIN, "", BASIC),
        ("STREAMTREE_REGISTRY_BEARER_AUTH_TOKEN", "horse", "", "Bearer horse"),
        ("WORD", LOGIN.removeprefix("tree:"), "tree:${WORD}@", BASIC),
    ],
)
def test_the_login_comes_from_the_environment(
    monkeypatch, front, messages, variable, value, in_url, header
):
    monkeypatch.setenv(variable, value)
    url = front.url.replace("//", f"//{in_url}")
    front.login = "Basic another"
    with pytest.raises(StreamtreeError, match="refuses the login") as refusal:
        decode(messages, url)
    assert "horse" not in str(refusal.value)
    front.login = header
    assert decode(messages, url) == RECORDS


@pytest.mark.parametrize("start", ["http://tree:horse@", "tree:horse@", "http://tree:a/horse,b@"])
def test_a_password_in_the_address_is_refused_and_not_repeated(start):
    options = ReadOptions(schema_registry=start + "127.0.0.1:1")
    with pytest.raises(SettingsError) as refusal:
        MessageDecoder(options)
    assert "horse" not in f"{refusal.value} {options} {options.stored()}"


def test_tls_with_a_private_authority_and_a_client_certificate(
    monkeypatch, tmp_path, registry, messages
):
    server = certificate(tmp_path, "server", "-nodes")
    client, key = certificate(tmp_path, "client", "-passout", "pass:horse")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(*server)
    tls.load_verify_locations(client)
    tls.verify_mode = ssl.CERT_REQUIRED
    with Front(registry, tls) as front, pytest.raises(StreamtreeError, match="is not trusted"):
        decode(messages, front.url)
    files = {"CA_LOCATION": server[0], "CERTIFICATE_LOCATION": client, "KEY_LOCATION": key}
    for name, value in (files | {"KEY_PASSWORD": "horse"}).items():
        monkeypatch.setenv(f"STREAMTREE_REGISTRY_SSL_{name}", str(value))
    with Front(registry, tls) as front:
        assert decode(messages, front.url) == RECORDS


@pytest.mark.parametrize(
    ("message", "hint"),
    [
        (b"\0\0\0\0\7\xf6\1\n", "give --schema-registry"),
        (b'\0\0\0\0\7{"n": 1}', "give --schema-registry"),
        (b"\x08\x96\x01", "the message is binary"),
        (b"\x08\x01", "the message is binary"),
        (gzip.compress(b"{}"), "compressed"),
        ('{"n": 1}'.encode("utf-16-be"), "--encoding utf-16"),
        ('{"n": "é"}'.encode("cp1252"), "--encoding"),
    ],
)
def test_a_message_that_is_no_text_gets_a_true_hint(message, hint):
    (reason,) = decode([message], None)
    assert hint in reason
    assert ("--encoding" in reason) == ("--encoding" in hint)
