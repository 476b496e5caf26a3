"""What every store promises, in the data folder and on S3."""

import hashlib
import io
import json
import random
from pathlib import Path

import pytest
from django.core.management.base import CommandError
from django.db import connection
from django.utils import timezone

from rlweb.accounts.services import first_administrator
from rlweb.artifacts.store import CODE, RUNS
from rlweb.packages import store as code
from rlweb.runs.models import Run
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from rlweb.runs.services import checkpoints, files
from rlweb.scheduler import event_handlers
from rlweb.stack import backups, dumps
from tests.builders import (
    Uploaded,
    checkpoint,
    iteration,
    report,
    sent_file,
    spec,
    streamed,
    trained_run,
)
from tests.files import zipped
from tests.installation import Installation
from trainer.report import events

KEY = "runs/1/job-1/checkpoint.zip"


def described(content):
    return len(content), hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize("size", [1, 1000, 9 * 2**20])
def test_parts_of_any_size_make_up_the_file_though_some_come_twice(each_store, size):
    draw, offset = random.Random(size), 0
    content = draw.randbytes(size)
    while offset < size:
        for _ in range(draw.randint(1, 2)):
            part = content[offset : offset + draw.randint(1, size // 3 + 1)]
            each_store.write_part(KEY, offset, io.BytesIO(part))
        offset += len(part)
    assert list(each_store.all_keys()) == []
    assert each_store.complete(KEY, *described(content))
    assert list(each_store.files_in(RUNS)) == [(KEY, size)]
    assert each_store.read_part(KEY, size // 2, size) == content[size // 2 :]
    assert each_store.read_part(KEY, 0, 1) == content[:1]
    assert each_store.read_part(KEY, size, 10) == b""


@pytest.mark.parametrize("arrived", [None, b"weig", b"Weights", b"weights and more"])
def test_a_damaged_upload_replaces_nothing_and_leaves_nothing(each_store, arrived):
    each_store.put(KEY, io.BytesIO(b"old"))
    if arrived:
        each_store.write_part(KEY, 0, io.BytesIO(arrived))
    assert not each_store.complete(KEY, *described(b"weights"))
    assert list(each_store.files_in(RUNS)) == [(KEY, 3)]


def test_a_folder_is_removed_without_those_whose_names_begin_alike(each_store):
    for key in (KEY, "runs/10/job-2/checkpoint.zip"):
        each_store.put(key, io.BytesIO(b"weights"))
    each_store.remove("runs/1")
    each_store.remove("runs/1")
    assert list(each_store.all_keys()) == ["runs/10/job-2/checkpoint.zip"]
    with pytest.raises(FileNotFoundError):
        each_store.stream(KEY)
    with pytest.raises(FileNotFoundError):
        each_store.read_part(KEY, 0, 1)


def test_code_is_read_back_and_swept(each_store):
    code.write("aa11", b"kept")
    code.write("bb22", b"swept")
    code.keep_only({"aa11"})
    assert (code.read("aa11"), list(each_store.files_in(CODE))) == (b"kept", [("code/aa/aa11", 4)])


@pytest.mark.usefixtures("two_cpus")
def test_a_checkpoint_is_downloaded_counted_and_deleted(each_store, api, signed_in):
    saved = latest_checkpoint_of(trained_run([1]))
    code.write("aa11", b"x" * 123)
    route = f"/api/v1/checkpoints/{saved.pk}/file"
    reply = api.get(route)
    assert (reply["Content-Length"], streamed(reply)) == ("7", "weights")
    assert "123\xa0bytes" in signed_in.get("/admin/disk/").text
    each_store.remove(saved.path)
    assert "is missing" in api.get(route).json()["detail"]
    each_store.put(saved.path, io.BytesIO(b"weights"))
    checkpoints.delete(saved, first_administrator())
    files.remove_discarded()
    assert list(each_store.files_in(RUNS)) == []


@pytest.mark.usefixtures("two_cpus")
def test_what_a_dead_job_uploaded_with_no_event_is_removed(each_store):
    run = trained_run([1], ended=None)
    files.receive_part(run.job, "half.zip", 0, io.BytesIO(b"half"))
    report(run, checkpoint()[0], events.Ended(state="failed"))
    files.remove_discarded()
    assert list(each_store.files_in(RUNS)) == [(latest_checkpoint_of(run).path, 7)]


@pytest.mark.usefixtures("two_cpus")
def test_a_trusted_checkpoint_cannot_be_uploaded_over(each_store):
    run = trained_run([1], ended=None)
    key = latest_checkpoint_of(run).path
    other = checkpoint(b"others")[0].file.model_copy(update={"name": key.rpartition("/")[2]})
    files.receive_part(run.job, other.name, 0, io.BytesIO(b"others"))
    assert not files.complete_upload(run.job, other)
    assert each_store.read_part(key, 0, 100) == b"weights"


@pytest.mark.usefixtures("two_cpus")
def test_a_late_repeat_of_a_completion_loses_no_file(each_store):
    run = trained_run([1], ended=None)
    upload, file = sent_file(b"steps", "zip")
    report(run, upload, events.BufferSaved(file=file))
    report(run, upload, events.Ended(state="stopped"))
    files.remove_discarded()
    assert each_store.exists(latest_checkpoint_of(run).buffer_path)


@pytest.mark.usefixtures("two_cpus")
def test_a_completion_whose_row_was_not_written_can_be_repeated(each_store):
    run, (upload, file) = trained_run([], ended=None), sent_file(b"weights", "zip")
    report(run, upload)
    run.job.uploads.all().delete()
    assert files.complete_upload(run.job, file)


@pytest.mark.usefixtures("two_cpus")
def test_an_iteration_that_a_script_saves_twice_has_one_checkpoint(each_store):
    run = trained_run([1], spec(top={"checkpoints": {"keep_best": 0}}), ended=None)
    run.job.checkpoints.update(is_trusted=False)
    key = latest_checkpoint_of(run).path
    file = sent_file(b"again", "zip")[1].model_copy(update={"name": key.rpartition("/")[2]})
    report(run, Uploaded(file, b"again"), events.CheckpointSaved(file=file))
    files.remove_discarded()
    assert (run.job.checkpoints.get().size, each_store.read_part(key, 0, 10)) == (5, b"again")


@pytest.mark.usefixtures("two_cpus")
def test_a_backup_names_missing_files_and_fails_if_all_are(each_store, tmp_path, monkeypatch):
    monkeypatch.setattr(dumps, "dump", Path.touch)  # A test's open transaction cannot be dumped.
    first, second = (saved.path for saved in checkpoints_of_run(trained_run([1, 2])))
    each_store.remove(first)
    assert backups.back_up(tmp_path / "some.zip") == {first}
    each_store.remove(second)
    with pytest.raises(CommandError, match="Set RLWEB_STORAGE_URL as the server has it"):
        backups.back_up(tmp_path / "none.zip")
    assert not (tmp_path / "none.zip").exists()


@pytest.mark.parametrize("each_store", ["s3"], indirect=True)
def test_the_health_page_says_when_the_bucket_takes_no_file(each_store, signed_in, settings):
    def finding():
        return signed_in.get("/health").context["findings"][-1]

    settings.STORAGE_URL = "s3://bucket/prefix"
    assert (finding().part, finding().is_up) == ("Stored files", True)
    absent = settings.STORAGES["artifacts"] | {"OPTIONS": {"bucket_name": "absent"}}
    settings.STORAGES = settings.STORAGES | {"artifacts": absent}
    assert (finding().is_up, "NoSuchBucket" in finding().detail) == (False, True)


@pytest.mark.parametrize("url", ["gs://bucket", "s3://key:hunter2@bucket", "s3:///prefix"])
def test_a_wrong_storage_url_is_named_and_not_repeated(tmp_path, url):
    said = Installation(tmp_path).command("token", environment={"RLWEB_STORAGE_URL": url}).stderr
    assert "RLWEB_STORAGE_URL must look like s3://bucket/prefix" in said
    assert "hunter2" not in said


def test_what_a_silent_script_uploaded_with_no_event_is_removed(each_store, api):
    script = {"token": "t" * 32, "name": "mine", "algorithm": "PPO", "config": "{}"}
    api.post("/api/v1/ingest/register", script, content_type="application/json")
    run = report(Run.objects.get(), iteration(1), *checkpoint())
    report(run, checkpoint()[0])
    files.receive_part(run.job, "half.zip", 0, io.BytesIO(b"half"))
    assert len(list(each_store.files_in(RUNS))) == 3
    run.jobs.update(heard_at=timezone.now() - 2 * event_handlers.SILENT_AFTER)
    event_handlers.give_up_on_silent_scripts()
    files.remove_discarded()
    assert list(each_store.files_in(RUNS)) == [(run.job.checkpoints.get().path, 7)]


def test_a_restore_that_the_store_fails_leaves_it_empty_for_another_attempt(
    each_store, db, tmp_path, monkeypatch
):
    members = {backups.DATABASE: "", "files/secret": "", "files/code/aa/aa11": "code"}
    members |= {f"files/{KEY}": "weights", "files/runs/1/job-1/later.zip": "weights"}
    manifest = {"format": backups.FORMAT, "database": connection.display_name, "migrations": []}
    backup = tmp_path / "backup.zip"
    backup.write_bytes(zipped(members | {backups.MANIFEST: json.dumps(manifest)}))
    put = each_store.put

    def take_two_files(key, content):
        if len(list(each_store.all_keys())) == 2:
            raise OSError("The store is full.")
        put(key, content)

    monkeypatch.setattr(each_store, "put", take_two_files)
    monkeypatch.setattr(backups, "_is_in_use", lambda: False)  # A test's database has its tables.
    for _ in range(2):
        with pytest.raises(OSError, match="The store is full"):
            backups.restore(backup)
        assert list(each_store.all_keys()) == []
