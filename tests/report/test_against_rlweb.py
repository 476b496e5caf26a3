"""The shipper against rlweb's own routes, through a proxy with a small limit."""

import random
from concurrent.futures import ThreadPoolExecutor

import psutil

from rlweb.runs.services import lifecycle, resume_and_fork
from rlweb.scheduler import event_handlers
from tests.builders import STARTED, iteration, trained_run
from tests.report.test_shipper import Server
from trainer.report import shipper
from trainer.report.calls import FileRequest
from trainer.report.events import CheckpointSaved, Log
from trainer.report.files import parts_of


class Proxy(Server):
    """It serves in the test's own thread, which has the database."""

    timeout = 0.05

    def __init__(self, client):
        super().__init__()
        self.client = client

    def answer(self, path, headers, body):
        if len(body) > 100_000:
            return 413, "text/html", b"Too large"
        passed_on = {"Authorization": headers.get("Authorization", "")}
        reply = self.client.post(path, body, headers["Content-Type"], headers=passed_on)
        return reply.status_code, reply["Content-Type"], reply.getvalue()


def test_a_resumed_job_fetches_a_checkpoint_and_hands_in_a_large_one(
    client, admin, tmp_path, settings
):
    run = trained_run([1.0])
    resume_and_fork.resume(run, admin)
    job = run.jobs.latest("pk")
    lifecycle.move(job, ["queued"], "starting")
    (file := tmp_path / "next.zip").write_bytes(random.Random(0).randbytes(1_500_000))

    def work(url):
        assert shipper.why_unreachable(url) == ""
        sender = shipper.Shipper(url)
        assert sender.claim(job.submission_id, event_handlers.ticket_of(job)).start_iteration == 1
        assert b"".join(sender.download(FileRequest())) == b"weights"
        *parts, sent = parts_of(file)
        sender.send_with_files([STARTED, iteration(2), *parts, sent, CheckpointSaved(file=sent)])
        assert sender.close(60)

    with Proxy(client) as proxy, ThreadPoolExecutor() as pool:
        working = pool.submit(work, f"http://127.0.0.1:{proxy.server_port}")
        while not working.done():
            proxy.handle_request()
    working.result()
    assert (settings.DATA_DIR / job.checkpoints.get().path).read_bytes() == file.read_bytes()


def test_many_waiting_files_hold_few_descriptors_and_arrive_whole(
    client, admin, tmp_path, settings
):
    run = trained_run([1.0])
    resume_and_fork.resume(run, admin)
    job = run.jobs.latest("pk")
    lifecycle.move(job, ["queued"], "starting")
    contents = {f"{number}.bin": random.Random(number).randbytes(number) for number in range(50)}

    def work(url):
        sender, before = shipper.Shipper(url), psutil.Process().num_fds()
        for name, content in contents.items():
            (file := tmp_path / "any name").write_bytes(content)
            sender.send_with_files([*parts_of(file, name), Log(text=name)])
        assert psutil.Process().num_fds() - before < 25
        sender.claim(job.submission_id, event_handlers.ticket_of(job))
        assert sender.close(60)

    with Proxy(client) as proxy, ThreadPoolExecutor() as pool:
        working = pool.submit(work, f"http://127.0.0.1:{proxy.server_port}")
        while not working.done():
            proxy.handle_request()
    working.result()
    folder = settings.DATA_DIR / job.folder
    assert {name: (folder / name).read_bytes() for name in contents} == contents
