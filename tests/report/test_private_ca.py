"""Each of rlweb's clients, against a server whose certificate comes from a lab's own authority."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rlweb.cluster.client import RayClient, RayUnavailable
from tests.report.test_shipper import ASSIGNMENT
from tests.servers import serving
from trainer.client import NoAnswer
from trainer.client.server import Server
from trainer.job.survey import inspect_node
from trainer.report import shipper
from trainer.report.run_folders import RunWriter
from trainer.report.syncing import Sync

pytestmark = pytest.mark.needs("openssl")
TRUST = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")
"""The first takes the place of the system's store."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 200, ASSIGNMENT | {"stored": 0, "commands": [], "logs": "said", "run": 1}
        if b'"ticket":""' in body:
            status, reply = 403, {"detail": "This ticket is wrong, or has been used."}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(encoded := json.dumps(reply).encode()))
        self.end_headers()
        self.wfile.write(encoded)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    for options in (
        "-subj /CN=lab -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=rlweb -keyout host.key -out host.pem -CA ca.pem -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@pytest.fixture
def url(authority, monkeypatch):
    for name in (*TRUST, "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(shipper, "CLAIM_PATIENCE_S", 0)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority.with_name("host.pem"), authority.with_name("host.key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"https://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("variable", TRUST)
def test_every_client_trusts_it_once_it_is_named(url, authority, variable, monkeypatch, tmp_path):
    monkeypatch.setenv(variable, str(authority))
    job = shipper.Shipper(url)
    assert job.claim("id", "ticket").strategy == "PACK"
    assert job.close()
    RunWriter(tmp_path, name="mine", algorithm="PPO", config="{}", project="")
    assert Sync(tmp_path, url, "token").send()
    assert inspect_node(url)["fault"] == ""
    assert RayClient(url, "token").log_of("id") == "said"
    assert Server(url, "token", local=False).call("GET", "runs")["run"] == 1


def test_until_then_every_client_says_what_to_do(url):
    advice = "certificate is not trusted: unable to get local issuer .* REQUESTS_CA_BUNDLE"
    with pytest.raises(shipper.Refused, match=advice) as refusal:
        shipper.Shipper(url).claim("id", "ticket")
    assert str(refusal.value).endswith(f"seconds. {inspect_node(url)['fault']}")
    with pytest.raises(RayUnavailable, match=advice):
        RayClient(url, "token").nodes()
    with pytest.raises(NoAnswer, match=advice):
        Server(url, "token", local=False).call("GET", "runs")


def test_a_bundle_that_is_missing_is_named(url, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "/no/such.pem")
    assert "/no/such.pem" in inspect_node(url)["fault"]
    with pytest.raises(RayUnavailable, match=r"/no/such\.pem"):
        RayClient(url, "token").nodes()


@pytest.mark.parametrize(
    ("status", "fault"), [(200, "What answered is not rlweb"), (405, "It answered 405")]
)
def test_the_probe_fails_where_only_healthz_gets_through(status, fault):
    def answer(path, *_):
        return (200, b'{"database": true}') if path == "/healthz" else (status, b"<html>")

    with serving(answer) as url:
        assert fault in inspect_node(url)["fault"]
