import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from trainer.report import shipper
from trainer.report.calls import FileRequest
from trainer.report.events import Ended, EpisodeRecord, Episodes, Iteration, Log

ASSIGNMENT = {"spec": {}, "seed": 0, "bundles": [], "strategy": "PACK", "datasets": {}}
JSON = "application/json"
PAGE = (200, "text/html", b"<html>Please sign in</html>")
NOT_RLWEBS = [PAGE, (200, JSON, b'{"status": "ok"}'), (200, JSON, b""), (403, "text/html", b"No")]
NOT_RLWEBS += [(404, JSON, b'{"message": "no Route matched"}')]


class Server(HTTPServer):
    """rlweb behind a proxy, which has a `limit`, and gives its own `replies` while it has any.

    Those are given after the events are stored, as if the receipt had been lost.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.stored, self.replies, self.commands, self.sizes = [], [], [], []
        self.limit = 10**9

    def answer(self, path, headers, body):
        if len(body) > self.limit:
            return 413, "text/html", b"<h1>413 Request Entity Too Large</h1>"
        reply = {"run": 1} if path.endswith("register") else ASSIGNMENT
        if "events" in (batch := json.loads(body)):
            self.sizes.append(len(body))
            self.stored += batch["events"][len(self.stored) + 1 - batch["first"] :]
            reply = {"stored": len(self.stored), "commands": self.commands}
        if self.replies:
            return self.replies.pop(0)
        if path.endswith("checkpoint"):
            return 200, "application/octet-stream", b"PK weights"[batch["offset"] :]
        return 200, JSON, json.dumps(reply).encode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status, kind, reply = self.server.answer(self.path, self.headers, body)
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def unclaimed(monkeypatch):
    monkeypatch.setattr(shipper, "_POLL_S", 0.01)
    with Server() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        server.shipper = shipper.Shipper(f"http://127.0.0.1:{server.server_port}")
        try:
            yield server
            server.shipper.close(0)
        finally:
            server.shutdown()


@pytest.fixture
def server(unclaimed):
    unclaimed.shipper.claim("id", "ticket")
    return unclaimed


def test_events_arrive_once_in_order_in_bounded_batches_though_replies_are_lost(server):
    server.replies = [(503, JSON, b""), (500, JSON, b""), (429, JSON, b""), (404, "text/html", b"")]
    texts = [f"{number:50000}" for number in range(100)]
    for text in texts:
        server.shipper.send(Log(text=text))
    assert server.shipper.close()
    assert [event["text"] for event in server.stored] == texts
    assert max(server.sizes) < shipper.BATCH_BYTES + 1000


def wait_until_stored(server, number):
    deadline = time.monotonic() + 30
    while not server.shipper.has_stored(number):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("ending", ["event", "close"])
def test_quick_iterations_share_a_request_and_hold_nothing_else_up(server, monkeypatch, ending):
    monkeypatch.setattr(shipper, "_PACE_S", 600)

    def send(number):
        return server.shipper.send(
            Iteration(iteration=number, env_steps=0, wall_time=0, metrics={})
        )

    send(1)
    wait_until_stored(server, 1)
    requests = len(server.sizes)
    for number in range(2, 10):
        send(number)
        time.sleep(0.02)  # Without the pause, they would take several requests.
    assert len(server.sizes) == requests
    if ending == "close":
        assert server.shipper.close(30)
    else:
        server.shipper.send(Ended(state="finished"))
    wait_until_stored(server, 9)
    assert len(server.sizes) == requests + 1


def test_a_stop_arrives_while_there_is_nothing_to_send(server):
    server.commands = ["stop"]
    assert server.shipper.stop_requested.wait(30)


def test_a_job_that_the_server_disowns_stops(server):
    server.replies = [(401, JSON, b'{"detail": "No job has this token."}')]
    assert server.shipper.stop_requested.wait(30)


@pytest.mark.parametrize("reply", NOT_RLWEBS)
def test_a_reply_that_is_not_rlwebs_is_waited_out(server, reply, capfd):
    server.replies = [reply] * 3
    server.shipper.send(Log(text="one"))
    assert server.shipper.close(30)
    assert (server.stored, server.replies) == ([{"kind": "log", "text": "one"}], [])
    assert not server.shipper.stop_requested.is_set()
    assert capfd.readouterr().err.count("will keep trying") == 1


def test_no_error_ends_the_shipping(server, monkeypatch):
    errors, pending = [OSError("No space left"), MemoryError()], shipper.Journal.pending

    def failing(*arguments):
        if errors:
            raise errors.pop()
        return pending(*arguments)

    monkeypatch.setattr(shipper.Journal, "pending", failing)
    server.shipper.send(Log(text="one"))
    assert (server.shipper.close(30), len(server.stored), errors) == (True, 1, [])


def test_a_proxys_page_is_taken_for_no_assignment_and_no_checkpoint(unclaimed):
    unclaimed.replies = NOT_RLWEBS.copy()
    assert unclaimed.shipper.claim("id", "ticket").strategy == "PACK"
    assert unclaimed.shipper.close()  # So that the next replies all go to the download.
    unclaimed.replies = NOT_RLWEBS.copy()
    assert b"".join(unclaimed.shipper.download(FileRequest())) == b"PK weights"


def test_everything_passes_a_proxy_with_a_small_limit(server):
    server.limit = 20_000
    text = "née\n" * 30_000
    played = [
        EpisodeRecord(
            env_steps=n, length=1, total_return=0, evaluation=False, truncated=False, agents=[]
        )
        for n in range(1001)
    ]
    sent = [
        *(Iteration(iteration=n, env_steps=n, wall_time=n, metrics={}) for n in range(1000)),
        Log(text=text),
        Episodes(iteration=1000, episodes=played),
    ]
    *_, last = map(server.shipper.send, sent)
    assert server.shipper.close(60)
    assert (server.shipper.has_stored(last), server.shipper.has_stored(last + 1)) == (True, False)

    def of(kind):
        return [event for event in server.stored if event["kind"] == kind]

    assert [event["iteration"] for event in of("iteration")] == list(range(1000))
    assert "".join(event["text"] for event in of("log")) == text
    steps = [episode["env_steps"] for event in of("episodes") for episode in event["episodes"]]
    assert steps == list(range(1001))


def test_an_event_that_cannot_pass_the_proxy_fails_the_job_with_the_cause(server):
    server.limit = 1000
    metrics = {f"metric {n}": 0.0 for n in range(100)}
    server.shipper.send(Iteration(iteration=1, env_steps=1, wall_time=1, metrics=metrics))
    assert server.shipper.stop_requested.wait(30)
    (ended,) = server.stored
    assert (ended["state"], "refused as too large (413)" in ended["reason"]) == ("failed", True)
