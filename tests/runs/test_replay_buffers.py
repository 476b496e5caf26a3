"""Which checkpoint holds a run's replay buffer, and which jobs get it."""

import secrets
from dataclasses import replace

import pytest
from django.test import Client

from rlweb.accounts.services import first_administrator
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from rlweb.runs.services import checkpoints, files, lifecycle, resume_and_fork
from rlweb.scheduler import event_handlers
from tests.builders import checkpoint, iteration, report, sent_file, spec, start, trained_run
from trainer.report import calls, events

pytestmark = pytest.mark.usefixtures("two_cpus")


def buffer(content):
    upload, file = sent_file(content, "zip")
    return upload, events.BufferSaved(file=file)


@pytest.fixture
def run():
    """It has three checkpoints, and has sent a buffer after each."""
    run = trained_run([], spec("DQN", top={"checkpoints": {"keep_best": 5}}), ended=None)
    for number in (1, 2, 3):
        report(run, iteration(number, return_mean=1), *checkpoint(), *buffer(b"steps %d" % number))
    return run


def on_disk(run, settings):
    files.remove_discarded()
    contents = (path.read_bytes() for path in (settings.DATA_DIR / run.folder).rglob("*.zip"))
    return [content for content in contents if content.startswith(b"steps")]


def fetched(run):
    """Returns what the run's queued job gets, by the routes that a job calls."""
    job, token, content = run.jobs.latest("pk"), secrets.token_hex(16), b""
    lifecycle.move(job, ["queued"], "starting")
    claim = calls.Claim(
        submission_id=job.submission_id, ticket=event_handlers.ticket_of(job), token=token
    )
    size, client = (
        event_handlers.claim(claim).buffer_size,
        Client(headers={"Authorization": f"Bearer {token}"}),
    )
    while part := client.post(
        "/api/v1/ingest/checkpoint", {"is_buffer": True, "offset": len(content)}, "application/json"
    ).getvalue():
        content += part
        assert len(content) <= size
    assert len(content) == size
    return content


def test_only_the_latest_checkpoint_has_a_buffer(run, settings, api, signed_in):
    found = api.get(f"/api/v1/runs/{run.pk}/checkpoints").json()["results"]
    assert [each["replay_buffer_size"] for each in found] == [0, 0, 7]
    assert on_disk(run, settings) == [b"steps 3"]
    assert "28\xa0bytes on disk" in signed_in.get(f"/runs/{run.pk}/checkpoints").text


def test_a_retry_gets_it_in_parts(run, monkeypatch):
    monkeypatch.setattr(events, "PART_BYTES", 3)
    assert fetched(report(run, events.Ended(state="failed", may_retry=True))) == b"steps 3"


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_job_that_dies_while_it_sends_one_leaves_the_one_before(run, is_damaged):
    upload, saved = buffer(b"steps 4")
    half = replace(upload, content=b"ste")
    report(run, iteration(4), *checkpoint(), half, *([saved] if is_damaged else []))
    report(run, events.Ended(state="failed", may_retry=True))
    assert (run.job.start_iteration, fetched(run)) == (4, b"steps 3")


def test_a_resume_from_an_earlier_checkpoint_gets_no_steps_from_after_it(run, settings):
    report(run, events.Ended(state="stopped"))
    resume_and_fork.resume(
        run, first_administrator(), start=checkpoints_of_run(run).get(iteration=1)
    )
    assert fetched(run) == b""
    report(start(run), iteration(2), *checkpoint())
    assert on_disk(run, settings) == []


def test_a_fork_starts_with_none_and_leaves_its_parents(run, settings):
    fork = resume_and_fork.fork(first_administrator(), latest_checkpoint_of(run), {})
    assert fetched(fork) == b""
    report(start(fork), iteration(4), *checkpoint())
    assert on_disk(run, settings) == [b"steps 3"]


def test_it_is_deleted_with_its_checkpoint(run, settings):
    report(run, events.Ended(state="stopped"))
    checkpoints.delete(latest_checkpoint_of(run), first_administrator())
    assert on_disk(run, settings) == []


def test_a_run_resumes_though_the_file_has_been_removed_by_hand(run, settings):
    (settings.DATA_DIR / latest_checkpoint_of(run).buffer_path).unlink()
    assert fetched(report(run, events.Ended(state="failed", may_retry=True))) == b""
