"""A job's shipper against rlweb's own routes and each store, over a link that breaks."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import pytest

from rlweb.accounts.services import digest
from rlweb.runs.services import files, lifecycle, resume_and_fork
from rlweb.scheduler import event_handlers
from tests.builders import STARTED, iteration, sent_file, trained_run
from tests.report.test_against_rlweb import Proxy
from trainer.report import calls, events, shipper, uploads
from trainer.report.files import parts_of

CONTENT = random.Random(0).randbytes(5000)
LOST = (502, "text/html", b"Bad gateway")


class FaultyProxy(Proxy):
    """It notes each request, and hands it to `fault`, which may pass it on or not."""

    def __init__(self, client, fault):
        super().__init__(client)
        self.fault, self.paths = fault, []

    def answer(self, path, headers, body):
        self.paths.append(path)
        pass_on = super().answer
        return self.fault(self, path, body, lambda body: pass_on(path, headers, body))

    def offsets(self):
        queries = [parse_qs(urlsplit(path).query) for path in self.paths if "/part" in path]
        return [int(query["offset"][0]) for query in queries]


@pytest.fixture
def transfer(each_store, client, admin, tmp_path, monkeypatch):
    """Returns a function by which a resumed job downloads its checkpoint, and uploads the next."""
    monkeypatch.setattr(shipper, "_POLL_S", 0.01)
    monkeypatch.setattr(uploads, "PART_BYTES", 1000)
    monkeypatch.setattr(events, "PART_BYTES", 2)
    run = trained_run([1.0])
    resume_and_fork.resume(run, admin)
    job = run.jobs.latest("pk")
    lifecycle.move(job, ["queued"], "starting")
    (file := tmp_path / "next.zip").write_bytes(CONTENT)
    *parts, sent = parts_of(file)

    def work(proxy):
        sender = proxy.sender = shipper.Shipper(f"http://127.0.0.1:{proxy.server_port}")
        sender.claim(job.submission_id, event_handlers.ticket_of(job))
        assert b"".join(sender.download(calls.FileRequest())) == b"weights"
        saved = events.CheckpointSaved(file=sent)
        sender.send_with_files([STARTED, iteration(2), *parts, sent, saved])
        assert sender.close(60)

    def run_through(fault):
        with FaultyProxy(client, fault) as proxy, ThreadPoolExecutor() as pool:
            proxy.job = job
            working = pool.submit(work, proxy)
            while not working.done():
                proxy.handle_request()
        working.result()
        return proxy, [
            each_store.read_part(saved.path, 0, 10_000) for saved in job.checkpoints.all()
        ]

    return run_through


def test_after_a_lost_reply_only_that_request_is_sent_again(transfer):
    seen = set()

    def lose_each_first_reply(proxy, path, body, pass_on):
        is_first = (path, body) not in seen
        seen.add((path, body))
        reply = pass_on(body)
        return LOST if is_first else reply

    proxy, stored = transfer(lose_each_first_reply)
    assert stored == [CONTENT]
    assert proxy.offsets() == sorted([0, 1000, 2000, 3000, 4000] * 2)


@pytest.mark.parametrize(("times", "expected"), [(1, [CONTENT]), (3, [])])
def test_a_file_that_arrives_damaged_is_sent_again_and_in_the_end_given_up(
    transfer, times, expected
):
    def damage(proxy, path, body, pass_on):
        is_hit = path.endswith("offset=2000") and proxy.offsets().count(2000) <= times
        return pass_on(body[::-1] if is_hit else body)

    proxy, stored = transfer(damage)
    assert stored == expected
    assert proxy.job.log_chunks.filter(text__contains="arrived damaged").exists() == (not expected)


def test_earlier_events_and_a_stop_get_through_while_no_part_can_be_stored(transfer):
    def full_disk(proxy, path, body, pass_on):
        if "/part" not in path or proxy.sender.stop_requested.is_set():
            return pass_on(body)
        proxy.job.run.refresh_from_db()
        proxy.iteration = proxy.job.run.iteration
        lifecycle.move(proxy.job, ["running"], "stopping")
        return LOST

    proxy, stored = transfer(full_disk)
    assert (proxy.iteration, stored) == (2, [CONTENT])


@pytest.mark.parametrize("query", ["name=../secret&offset=0", "name=a.zip&offset=-1", "name=a.zip"])
def test_a_part_with_a_wrong_name_or_offset_is_refused(each_store, client, db, query):
    run = trained_run([], ended=None)
    run.jobs.update(token_digest=digest("token"))
    reply = client.post(
        f"/api/v1/ingest/part?{query}",
        b"weights",
        "application/octet-stream",
        headers={"Authorization": "Bearer token"},
    )
    assert (reply.status_code, list(each_store.files_in("runs"))) == (400, [])


def test_a_job_that_sends_files_among_its_events_is_told_to_upgrade(client, db):
    trained_run([], ended=None).jobs.update(token_digest=digest("token"))
    batch = {"first": 2, "events": [{"kind": "piece", "name": "a.zip", "offset": 0, "data": ""}]}
    token = {"Authorization": "Bearer token"}
    reply = client.post("/api/v1/ingest", batch, "application/json", headers=token)
    assert (reply.status_code, "Install the server's version" in reply.text) == (400, True)


def test_a_store_that_fails_is_named_once_in_the_log_and_loses_nothing(
    transfer, each_store, client, monkeypatch, capfd
):
    def refuse(*_):
        raise PermissionError("The store takes no files.")

    def break_the_store_for_a_while(proxy, path, body, pass_on):
        with monkeypatch.context() as patch:
            if len(proxy.offsets()) <= 3:
                patch.setattr(type(each_store), "write_part", refuse)
            return pass_on(body)

    client.raise_request_exception = False
    proxy, stored = transfer(break_the_store_for_a_while)
    assert stored == [CONTENT]
    assert proxy.job.log_chunks.filter(text__contains="could not store next.zip").count() == 1
    assert capfd.readouterr().err.count("will keep trying") == 1


def test_a_completion_that_is_repeated_while_it_runs_is_told_to_wait(client, db, monkeypatch):
    run, (upload, file) = trained_run([], ended=None), sent_file(b"weights", "zip")
    run.jobs.update(token_digest=digest("token"))
    files.receive_part(run.job, file.name, 0, io.BytesIO(upload.content))
    join, repeats = files.complete_upload, []

    def complete():
        body, token = {"file": file.model_dump()}, {"Authorization": "Bearer token"}
        return client.post("/api/v1/ingest/file", body, "application/json", headers=token)

    def join_after_a_repeat(job, sent):
        monkeypatch.setattr(files, "complete_upload", join)
        repeats.append(complete().status_code)
        return join(job, sent)

    monkeypatch.setattr(files, "complete_upload", join_after_a_repeat)
    assert (complete().json(), repeats) == ({"is_stored": True}, [503])
    assert complete().json() == {"is_stored": True}


def test_a_part_of_the_full_size_is_within_the_limit_of_a_body(client, db):
    trained_run([], ended=None).jobs.update(token_digest=digest("token"))
    reply = client.post(
        "/api/v1/ingest/part?name=a.zip&offset=0",
        bytes(events.PART_BYTES),
        "application/octet-stream",
        headers={"Authorization": "Bearer token"},
    )
    assert reply.json() == {"is_stored": True}
