"""Run folders against a real web server, with no training behind them."""

import json
import random
import shutil
import socket
import threading
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from rlweb.accounts.models import Project, Token, User
from rlweb.accounts.services import issue_token
from rlweb.artifacts.store import store
from rlweb.runs.models import Job, Run
from rlweb.scheduler import event_handlers
from tests.builders import default_project, episode, iteration
from tests.files import write_files
from tests.report.test_shipper import JSON, PAGE, Server
from trainer import command
from trainer.report import foreign, link, syncing, uploads
from trainer.report.events import Ended, Episodes, Log
from trainer.report.run_folders import HEADER, RunFolder, RunWriter


@pytest.fixture(autouse=True)
def _quick_and_at_home(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(syncing, "_POLL_S", 0.01)


@pytest.fixture
def server(live_server, admin):
    default_project()
    return live_server.url, issue_token(Token(user=admin, name="sync"))


@pytest.fixture
def sync(server, capsys):
    def call(folder, token=server[1], project=""):
        code = command.sync({"folder": folder, "project": project, "json": True}, server[0], token)
        said = json.loads(capsys.readouterr().out)
        assert code == bool(said["failures"])
        return [failure["error"] for failure in said["failures"]]

    return call


def new_run(parent, iterations=0):
    parent.mkdir(exist_ok=True)
    config = '{"env": "CartPole-v1"}'
    writer = RunWriter(parent, name="mine", algorithm="PPO", config=config, project="")
    for number in range(1, iterations + 1):
        train(writer, number)
    return writer


def train(writer, number):
    writer.append(Episodes(iteration=number, episodes=[episode(number)]))
    writer.append(iteration(number, return_mean=number))


def save(writer, tmp_path, number, mean_return=0, size=1000):
    """Returns the file that the writer has made."""
    weights = random.Random(number).randbytes(size // 2).hex()
    write_files(tmp_path, {f"saved/{foreign.STATE}": weights})
    before = set(writer.folder.path.glob("*.zip"))
    writer.add_checkpoint(tmp_path / "saved", number, mean_return)
    (made,) = set(writer.folder.path.glob("*.zip")) - before
    return made


def stored():
    run = Run.objects.get()
    return run.state, run.iteration, run.job.episodes.count()


def test_a_growing_folder_and_its_copies_make_one_run(sync, tmp_path):
    writer = new_run(tmp_path / "runs", 2)
    shutil.copytree(tmp_path / "runs", tmp_path / "early")
    line = iteration(3).model_dump_json().encode() + b"\n"
    with writer.folder.events.open("ab", buffering=0) as events:
        events.write(line[:30])
        assert (sync(tmp_path / "runs"), stored()) == ([], ("running", 2, 2))
        events.write(line[30:])
    writer.append(Ended(state="finished"))
    shutil.copytree(tmp_path / "runs", tmp_path / "late")
    for folder in ("late", "runs", "early", "."):
        assert (sync(tmp_path / folder), stored()) == ([], ("finished", 3, 2))


@pytest.mark.parametrize("copied", [None, bytes(10), "zeros"])
def test_what_follows_a_half_copied_checkpoint_waits_for_it(sync, tmp_path, copied):
    writer = new_run(tmp_path / "runs", 1)
    file = save(writer, tmp_path, 1)
    train(writer, 2)
    whole = file.read_bytes()
    file.unlink()
    if copied:
        file.write_bytes(bytes(len(whole)) if copied == "zeros" else copied)
    assert "missing or not whole" in sync(tmp_path)[0]
    assert stored() == ("running", 1, 1)
    file.write_bytes(whole)
    assert (sync(tmp_path), stored()) == ([], ("running", 2, 2))
    checkpoint = Run.objects.get().job.checkpoints.get()
    assert (checkpoint.iteration, checkpoint.is_trusted) == (1, False)
    assert store().read_part(checkpoint.path, 0, 10**6) == whole
    assert file.exists()


def test_a_folder_keeps_the_latest_checkpoint_and_the_two_best(sync, tmp_path):
    writer = new_run(tmp_path / "runs")
    for number, mean in enumerate([float("nan"), 9, 1, 8, 2, 3], start=1):
        writer.append(iteration(number, return_mean=mean))
        save(writer, tmp_path, number, mean)
    assert len(list(writer.folder.path.glob("*.zip"))) == 3
    assert sync(tmp_path) == []
    assert {one.iteration for one in Run.objects.get().job.checkpoints.all()} == {2, 4, 6}


def test_a_killed_script_stays_stopped_until_its_folder_has_news(sync, tmp_path):
    writer = new_run(tmp_path, 1)
    sync(tmp_path)
    Job.objects.update(heard_at=timezone.now() - timedelta(minutes=6))
    event_handlers.give_up_on_silent_scripts()
    assert (sync(tmp_path), stored()) == ([], ("stopped", 1, 1))
    train(writer, 2)
    with writer.folder.events.open("ab") as events:
        events.write(b'{"kind":"iter')
    for state in ("failed", "finished"):
        writer.folder.end(Ended(state=state))
    assert (sync(tmp_path), stored()) == ([], ("failed", 2, 2))


def test_a_run_is_dated_from_its_beginning(sync, tmp_path):
    folder = new_run(tmp_path).folder
    header = folder.header().model_copy(update={"began_at": 1e9})
    (folder.path / HEADER).write_text(header.model_dump_json())
    assert (sync(tmp_path), Run.objects.get().created_at.year) == ([], 2001)


def test_of_two_syncs_at_once_the_later_one_completes_the_run(server, sync, tmp_path):
    earlier = syncing.RunSender(new_run(tmp_path, 2).folder, *server, "")
    earlier.advance(is_live=False)
    assert sync(tmp_path) == []
    with pytest.raises(link.Refused):
        earlier.advance(is_live=False)
    assert stored() == ("running", 2, 2)


def test_damage_in_one_run_holds_back_no_other(sync, tmp_path):
    damaged, half_copied, _ = (new_run(tmp_path / name, 1) for name in "abc")
    with damaged.folder.events.open("ab") as events:
        events.write(b"\0\0\0\n")
    train(damaged, 2)
    (half_copied.folder.path / HEADER).write_text('{"name": "mi')
    first, second = sync(tmp_path)
    assert (first, "header" in second) == ("Line 3 of events.jsonl is damaged.", True)
    assert [run.iteration for run in Run.objects.all()] == [1, 1]


def test_a_run_that_may_not_be_added_to_is_refused(sync, tmp_path, admin):
    project = Project.objects.create(name="private")
    writer = new_run(tmp_path, 1)
    assert sync(tmp_path, "wrong") != []
    assert (sync(tmp_path, project="private"), Run.objects.get().project) == ([], project)
    train(writer, 2)
    outsider = issue_token(Token(user=User.objects.create(username="other"), name="sync"))
    assert "a project that you cannot change" in sync(tmp_path, outsider)[0]
    Job.objects.update(token_digest=None)
    assert "An import has completed" in sync(tmp_path)[0]
    assert stored() == ("running", 1, 1)
    Run.objects.update(is_deleted=True)
    assert "in the trash" in sync(tmp_path)[0]


def test_the_end_waits_for_as_long_as_an_upload_advances(server, tmp_path, monkeypatch):
    monkeypatch.setattr(syncing, "PATIENCE_S", 0)
    monkeypatch.setattr(uploads, "PART_BYTES", 10_000)
    live = syncing.LiveSync(*server)
    writer = new_run(live.folder, 1)
    size = save(writer, tmp_path, 1, size=300_000).stat().st_size
    writer.append(Ended(state="finished"))
    live.finish()
    assert stored() == ("finished", 1, 1)
    assert (Run.objects.get().job.checkpoints.get().size, live.folder.exists()) == (size, False)


def test_with_the_server_away_the_results_are_kept_and_named(
    server, sync, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(syncing, "PATIENCE_S", 0)
    with socket.create_server(("127.0.0.1", 0)) as deaf, monkeypatch.context() as patch:
        patch.setattr(link, "_REPLY_TIMEOUT_S", 0.05)
        live = syncing.LiveSync(f"http://127.0.0.1:{deaf.getsockname()[1]}", server[1])
        new_run(live.folder, 2).append(Ended(state="finished"))
        live.finish()
    assert capsys.readouterr().err.endswith(f"rlweb sync {live.folder}\n")
    assert not any(server[1] in file.read_text() for file in live.folder.glob("*/*"))
    assert (sync(live.folder), stored()) == ([], ("finished", 2, 2))


def test_events_arrive_once_through_a_small_proxy_that_loses_replies(tmp_path):
    writer, text = new_run(tmp_path), "née\n" * 100_000
    writer.append(Log(text=text))
    with Server() as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        proxy.limit = 100_000
        proxy.replies = [PAGE, (200, JSON, b'{"run": 1}'), (503, JSON, b""), PAGE]
        try:
            assert syncing.Sync(tmp_path, f"http://127.0.0.1:{proxy.server_port}", "token").send()
        finally:
            proxy.shutdown()
    assert "".join(event["text"] for event in proxy.stored) == text


@settings(derandomize=True, max_examples=15, deadline=None, database=None)
@given(texts=st.lists(st.text(), max_size=5), cut=st.integers(0, 200))
def test_a_file_cut_anywhere_gives_the_first_of_its_events(tmp_path_factory, texts, cut):
    writer = new_run(tmp_path_factory.mktemp("runs"))
    events = [Log(text=text) for text in texts]
    for event in events:
        writer.append(event)
    kept = writer.folder.events.read_bytes()[:cut]
    writer.folder.events.write_bytes(kept)
    read = [Log.model_validate_json(line) for line in RunFolder(writer.folder.path).lines()]
    assert read == events[: kept.count(b"\n")]
