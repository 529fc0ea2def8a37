"""TLS, client certificates and a SASL login, on a broker of their own."""

import re
import subprocess

import pytest

from tests.kafka.broker import LocalBroker, free_port, need_local_broker
from tests.kafka.jobs import KafkaJob

PASSWORD = "correct-horse"
KEY_PASSWORD = "battery-staple"


def certificate(folder, name, *key_options):
    """Make a self-signed certificate for loopback, and return its path and its key's."""
    public, private = folder / f"{name}.crt", folder / f"{name}.key"
    words = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-days", "2", "-subj", f"/CN={name}"]
    words += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", public, "-keyout", private]
    subprocess.run([*words, *key_options], check=True, capture_output=True)
    return public, private


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    need_local_broker()
    folder = tmp_path_factory.mktemp("secure")
    authority, key = certificate(folder, "broker", "-nodes")
    client = certificate(folder, "client", "-passout", f"pass:{KEY_PASSWORD}")
    (folder / "store.pem").write_text(key.read_text() + authority.read_text())
    ports = {name: free_port() for name in ("PLAINTEXT", "SASL_SSL", "SSL")}
    listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
    login = "org.apache.kafka.common.security.plain.PlainLoginModule"
    broker = LocalBroker(
        folder / "kafka",
        f"listeners={listeners},CONTROLLER://127.0.0.1:CONTROLLER_PORT",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'store.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={client[0]}",
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN",
        f'listener.name.sasl_ssl.plain.sasl.jaas.config={login} required user_tree="{PASSWORD}";',
        port=ports["PLAINTEXT"],
    )
    broker.ports, broker.authority, broker.client = ports, authority, client
    broker.start()
    yield broker
    broker.stop()


def secured(job: KafkaJob, protocol, **options):
    """Point the job at a secure listener. The checks still read through the plain one."""
    plain, secure = job.broker.servers, f"127.0.0.1:{job.broker.ports[protocol]}"
    job.source = job.source.replace(plain, secure)
    job.flags = {flag: str(value).replace(plain, secure) for flag, value in job.flags.items()}
    options = {"security_protocol": protocol, "ssl_ca_location": job.broker.authority, **options}
    return [word for name, value in options.items() for word in ("--kafka", f"{name}={value}")]


def test_a_sasl_login_over_tls(job, monkeypatch):
    flags = secured(job, "SASL_SSL", sasl_mechanism="PLAIN", sasl_username="tree")
    job.feed(100)
    monkeypatch.setenv("STREAMTREE_KAFKA_SASL_PASSWORD", "wrong-horse")
    refused = job.run(*flags)
    assert refused.status == 1 and re.search("Authentication failed|login", refused.log)
    assert "horse" not in refused.log

    monkeypatch.setenv("STREAMTREE_KAFKA_SASL_PASSWORD", PASSWORD)
    result = job.run(*flags)
    monkeypatch.delenv("STREAMTREE_KAFKA_SASL_PASSWORD")
    job.check(result)
    kept = [result.log.encode(), result.out.encode(), str(job.snapshot()).encode()]
    kept += [path.read_bytes() for path in job.checkpoint.iterdir()]
    kept += [message.value() for message in job.broker.read(f"{job.name}.journal")]
    assert not any(PASSWORD.encode() in content for content in kept)


def test_a_client_certificate(job, monkeypatch):
    public, private = job.broker.client
    monkeypatch.setenv("KEY_PASSWORD", KEY_PASSWORD)
    identity = {"ssl_certificate_location": public, "ssl_key_location": private}
    flags = secured(job, "SSL", **identity, ssl_key_password="${KEY_PASSWORD}")
    job.feed(100)
    job.check(job.run(*flags))


def test_a_broker_with_an_untrusted_certificate_is_refused(job):
    result = job.run(*secured(job, "SSL", ssl_ca_location=job.broker.client[0]))
    assert result.status == 1 and "certificate" in result.log
