"""A cluster as a service offers it: TLS, logins, and a policy on what topics may be created."""

import base64
import http.server
import json
import re
import subprocess
import threading
import time
from pathlib import Path

import pytest
from confluent_kafka.admin import ConfigResource

from tests.cluster.support import check_against_oracle
from tests.cluster.workers import Cluster
from tests.kafka.broker import LocalBroker, free_port, jars, need_local_broker
from tests.kafka.jobs import KafkaJob

PASSWORD = "correct-horse"
KEY_PASSWORD = "battery-staple"
LOGINS = "org.apache.kafka.common.security"


def certificate(folder, name, *options):
    """Make a certificate for loopback, and return its path and its key's. None has a key usage."""
    public, private = folder / f"{name}.crt", folder / f"{name}.key"
    words = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-days", "2", "-subj", f"/CN={name}"]
    words += ["-addext", "subjectAltName=IP:127.0.0.1", "-out", public, "-keyout", private]
    subprocess.run([*words, *options], check=True, capture_output=True)
    return public, private


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    need_local_broker()
    folder = tmp_path_factory.mktemp("managed")
    authority, authority_key = certificate(folder, "authority", "-nodes")
    own, key = certificate(folder, "broker", "-nodes", "-CA", authority, "-CAkey", authority_key)
    client = certificate(folder, "client", "-passout", f"pass:{KEY_PASSWORD}")
    (folder / "store.pem").write_text(key.read_text() + own.read_text())
    policy = Path(__file__).with_name("ManagedPolicy.java")
    subprocess.run(["javac", "-proc:none", "-cp", jars(), "-d", folder, policy], check=True)
    ports = {name: free_port() for name in ("PLAINTEXT", "SASL_SSL", "SSL")}
    listeners = ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items())
    broker = LocalBroker(
        folder / "kafka",
        f"listeners={listeners},CONTROLLER://127.0.0.1:CONTROLLER_PORT",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={folder / 'store.pem'}",
        "ssl.truststore.type=PEM",
        f"ssl.truststore.location={client[0]}",
        "listener.name.ssl.ssl.client.auth=required",
        "sasl.enabled.mechanisms=PLAIN,OAUTHBEARER",
        "listener.name.sasl_ssl.plain.sasl.jaas.config="
        f'{LOGINS}.plain.PlainLoginModule required user_tree="{PASSWORD}";',
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config="
        f"{LOGINS}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=own;",
        "create.topic.policy.class.name=ManagedPolicy",
        port=ports["PLAINTEXT"],
        CLASSPATH=folder,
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


class TokenEndpoint(http.server.BaseHTTPRequestHandler):
    """Gives unsigned tokens, which the broker takes, for the one right login."""

    def do_POST(self):
        form = self.rfile.read(int(self.headers["Content-Length"]))
        login = base64.b64decode(self.headers["Authorization"].split()[1]).decode()
        if login != f"tree:{PASSWORD}" or b"grant_type=client_credentials" not in form:
            return self.send_error(401)
        claims = {"sub": "tree", "iat": int(time.time()) - 5, "exp": int(time.time()) + 600}
        parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
        token = "".join(base64.urlsafe_b64encode(part).decode().strip("=") + "." for part in parts)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": token, "expires_in": 600}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def token_url():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/token"
        server.shutdown()


def test_an_oauth_login(job, token_url, monkeypatch):
    login = {"sasl_oauthbearer_token_endpoint_url": token_url, "sasl_oauthbearer_client_id": "tree"}
    flags = secured(job, "SASL_SSL", sasl_mechanism="OAUTHBEARER", **login)
    job.feed(100)
    with monkeypatch.context() as patch:
        patch.setenv("STREAMTREE_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET", "wrong-horse")
        refused = job.run(*flags)
        patch.setenv("STREAMTREE_KAFKA_SASL_OAUTHBEARER_CLIENT_SECRET", PASSWORD)
        result = job.run(*flags)
    assert refused.status == 1 and "401" in refused.log
    assert "horse" not in refused.log + result.log
    job.check(result)


def setting(broker, topic, name):
    resource = ConfigResource("topic", topic)
    return broker.admin.describe_configs([resource])[resource].result()[name].value


def test_a_job_asks_for_no_more_than_the_policy_allows(job, broker):
    job.feed(100)
    job.check(job.run())
    assert setting(broker, f"{job.name}.rejects", "max.message.bytes") == str(8 * 2**20)
    assert setting(broker, job.snapshots, "cleanup.policy") == "compact"
    assert setting(broker, f"{job.name}.journal", "retention.ms") == "-1"


def test_a_worker_asks_for_no_more_than_the_policy_allows(broker, tmp_path):
    cluster = Cluster(broker, tmp_path)
    cluster.feed(200)
    assert cluster.run().summary["learned"] == 200
    check_against_oracle(cluster.predictions(), cluster.pairs)
    assert setting(broker, cluster.changelog, "cleanup.policy") == "compact"


def test_a_topic_that_the_policy_forbids_stops_the_job_and_is_named(job, broker):
    job.flags["--snapshots"] = broker.address("forbidden")
    result = job.run()
    assert result.status == 1 and "waiting" not in result.log
    assert re.search("forbidden .*create it yourself, with cleanup.policy=compact", result.log)
