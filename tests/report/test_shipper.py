import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from trainer.report import shipper
from trainer.report.events import Log

ASSIGNMENT = {
    "spec": {},
    "seed": 0,
    "bundles": [],
    "strategy": "PACK",
    "datasets": {},
}


class Server(HTTPServer):
    """Stores what it is sent, and then gives the next of `statuses` in place of a receipt."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.stored, self.statuses, self.commands, self.sizes = [], [], [], []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, size = self.server, int(self.headers["Content-Length"])
        body, status, reply = json.loads(self.rfile.read(size)), 200, ASSIGNMENT
        if "events" in body:
            server.sizes.append(size)
            server.stored += body["events"][len(server.stored) + 1 - body["first"] :]
            reply = {"stored": len(server.stored), "commands": server.commands}
            status = server.statuses.pop(0) if server.statuses else 200
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(shipper, "_POLL_S", 0.01)
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.shipper = shipper.Shipper(f"http://127.0.0.1:{server.server_port}")
        server.shipper.claim("id", "ticket")
        yield server
        server.shipper.close(0)
        server.shutdown()


def test_events_arrive_once_in_order_in_bounded_batches_though_replies_are_lost(server):
    server.statuses = [503, 500, 200, 429, 404]
    texts = [f"{number:50000}" for number in range(100)]
    for text in texts:
        server.shipper.send(Log(text=text))
    assert server.shipper.close()
    assert [event["text"] for event in server.stored] == texts
    assert max(server.sizes) < shipper.BATCH_BYTES + 1000


def test_a_stop_arrives_while_there_is_nothing_to_send(server):
    server.commands = ["stop"]
    assert server.shipper.stop_requested.wait(30)


def test_a_job_that_the_server_disowns_stops(server):
    server.statuses = [401]
    assert server.shipper.stop_requested.wait(30)
