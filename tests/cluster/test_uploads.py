import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from time import sleep

import pytest

from rlweb.cluster import client, uploads
from rlweb.cluster.client import RayClient, RayUnavailable
from tests.installation import wait_for

ARCHIVE = bytes(48 * 2**20)
"""Far more than the sockets' buffers hold."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200 if self.server.received else 404)

    def do_PUT(self):
        self.server.link_is_up.wait()
        size = 0
        while size < len(ARCHIVE) and (block := self.rfile.read(2**20)):
            size += len(block)
            sleep(self.server.seconds_per_mb)
        if self.server.status == 200:
            self.server.received.append(size)
        self.reply(self.server.status)

    def reply(self, status):
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def head():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.received, server.status, server.seconds_per_mb = [], 200, 0
        server.link_is_up = threading.Event()
        server.client = RayClient(f"http://127.0.0.1:{server.server_port}", "")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.link_is_up.set()
        server.shutdown()


def test_an_upload_may_take_longer_than_the_timeout(head, monkeypatch):
    monkeypatch.setattr(client, "TIMEOUT_S", 2)
    head.seconds_per_mb = 0.08
    head.link_is_up.set()
    head.client.upload_package("code.zip", ARCHIVE)
    assert head.received == [len(ARCHIVE)]


def is_provided(head, archives):
    try:
        uploads.provide(head.client, "code.zip", archives.pop, wait_s=0)
    except uploads.StillUploading:
        return False
    return True


def test_a_pass_does_not_wait_for_an_upload_or_begin_it_twice(head):
    archives = [ARCHIVE]
    assert [is_provided(head, archives) for _ in range(3)] == [False] * 3
    head.link_is_up.set()
    wait_for(lambda: is_provided(head, archives), "the upload")
    assert head.received == [len(ARCHIVE)]


def test_an_upload_that_fails_says_why_and_is_begun_again(head):
    archives, head.status = [ARCHIVE] * 2, 502
    head.link_is_up.set()
    with pytest.raises(RayUnavailable, match="Ray answered 502"):
        wait_for(lambda: is_provided(head, archives), "the failure")
    head.status = 200
    wait_for(lambda: is_provided(head, archives), "the upload")
    assert head.received == [len(ARCHIVE)]
