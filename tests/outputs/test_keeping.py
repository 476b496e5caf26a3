"""A driver's keeper, on a real folder, against a real server."""

import io
import os
import re
import secrets
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from rlweb.accounts.services import digest
from rlweb.artifacts.store import RUNS, store
from rlweb.files.models import File
from rlweb.runs.services import actions
from tests.builders import checkpoint, default_project, iteration, report, spec, start
from trainer.outputs import folders, keeper
from trainer.outputs.keeper import Keeper
from trainer.report import events
from trainer.report.link import Link, NoAnswer

pytestmark = pytest.mark.usefixtures("two_cpus")


@pytest.fixture(autouse=True)
def _project(live_server, transactional_db):
    default_project()


@pytest.fixture
def run(live_server, admin):
    return start(actions.launch(admin, spec())[0])


@pytest.fixture
def keep(run, live_server, unpack, monkeypatch):
    """Gives a function that starts on a new folder, for the run's latest job."""
    monkeypatch.setattr(keeper, "_RESEND_S", 0)
    monkeypatch.setattr(keeper, "_RESEND_BYTES_PER_S", float("inf"))

    def keep(**options):
        token = secrets.token_hex(20)
        run.jobs.filter(pk=run.jobs.latest("pk").pk).update(token_digest=digest(token))
        return Keeper(unpack(), live_server.url, token, **options)

    return keep


@pytest.fixture
def kept(api, run):
    def kept():
        listed = api.get(f"/api/v1/runs/{run.pk}/files").json()
        contents = {file["path"]: api.get(file["url"]).getvalue() for file in listed}
        assert [file["size"] for file in listed] == list(map(len, contents.values()))
        return contents

    return kept


def write(path, content=b"x"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with Path(path).open("ab") as file:
        file.write(content)


def log_of(run):
    return "".join(run.jobs.latest("pk").log_chunks.values_list("text", flat=True))


def test_new_and_changed_files_arrive_and_the_package_does_not(keep, kept):
    job = keep()
    write("notes.csv", b"1\n")
    write("gone.tmp")
    write("__pycache__/world.pyc")
    job.sweep()
    Path("gone.tmp").unlink()
    job.sweep()
    assert kept() == {"notes.csv": b"1\n"}
    write("notes.csv", b"2\n")
    job.sweep()
    assert kept() == {"notes.csv": b"1\n2\n"}
    write("data/level.txt", b"#\n")
    write("empty", b"")
    write(f"{folders.LOGDIRS}/2026-01-01_abc/plot.png")
    job.start()
    job.finish()
    assert kept() == {
        "notes.csv": b"1\n2\n",
        "data/level.txt": b"###\n#\n",
        "empty": b"",
        "logdir/plot.png": b"x",
    }
    assert {key for key, _ in store().files_in(RUNS)} == {file.key for file in File.objects.all()}


def test_links_pipes_and_odd_names_do_no_harm(keep, kept, run, tmp_path, signed_in):
    job = keep()
    write(tmp_path / "outside/secret")
    Path("link").symlink_to(tmp_path / "outside/secret")
    Path("linked folder").symlink_to(tmp_path / "outside")
    Path("loop").symlink_to("loop")
    os.mkfifo("pipe")
    for name in (
        "a\nb",
        "..\\up",
        os.fsdecode(b"\xff.txt"),
        " é 😀?#",
        "<b>.txt",
        f"{'d' * 200}/" * 3 + "x",
    ):
        write(name)
    os.utime("a\nb", (-1, -1))
    job.sweep(is_last=True)
    assert set(kept()) == {"a%0Ab", "..%5Cup", "%FF.txt", " é 😀?#", "<b>.txt"}
    assert log_of(run).count("Links, pipes, sockets and devices are not kept.") == 1
    page = signed_in.get(f"/runs/{run.pk}/files").text
    assert all(text in page for text in ("linked folder", "pipe", "A path may have 500 characters"))


def test_a_file_that_grows_while_it_is_read_is_kept_up_to_where_it_was(keep, kept, monkeypatch):
    job, read = keep(), folders.read
    write("growing.log", b"0123456789")

    def read_and_grow(*arguments):
        part = read(*arguments)
        write("growing.log", b"more")
        return part

    with monkeypatch.context() as patch:
        patch.setattr(folders, "PART_BYTES", 4)
        patch.setattr(folders, "read", read_and_grow)
        job.sweep(is_last=True)
    assert kept() == {"growing.log": b"0123456789"}
    job.sweep(is_last=True)
    assert kept() == {"growing.log": Path("growing.log").read_bytes()}


def test_a_scripts_checkpoints_are_not_kept_twice(keep, kept):
    job = keep(is_script=True)
    for path in ("new/rllib_checkpoint.json", "new/learner_group/state.pkl", "module/state.pkl"):
        write(path)
    write("old/rllib_checkpoint.json")
    write("old/policies/state.pkl")
    job.sweep(is_last=True)
    assert set(kept()) == {
        "module/state.pkl",
        "old/rllib_checkpoint.json",
        "old/policies/state.pkl",
    }


def test_a_retry_keeps_both_versions_of_a_path_in_the_list_and_the_zip(keep, kept, run, api):
    job = keep()
    for path, content in {"notes.csv": b"first", "same.txt": b"x", "out": b"a file"}.items():
        write(path, content)
    job.sweep(is_last=True)
    start(report(run, iteration(1), *checkpoint(), events.Ended(state="failed", may_retry=True)))
    job = keep()
    for path in ("notes.csv", "same.txt", "out/a", "notes (2).csv"):
        write(path)
    job.sweep(is_last=True)
    assert kept() == {
        **dict.fromkeys(("notes.csv", "same.txt", "out/a", "notes (2).csv"), b"x"),
        "notes (3).csv": b"first",
        "out (2)": b"a file",
    }
    with zipfile.ZipFile(
        io.BytesIO(api.get(f"/api/v1/runs/{run.pk}/files.zip").getvalue())
    ) as zipped:
        assert {name: zipped.read(name) for name in zipped.namelist()} == kept()


def test_the_largest_of_the_nodes_copies_has_the_name_and_an_empty_one_is_left_out(keep, kept):
    for content in (b"", b"step\n", b"step\n1\n2\n"):
        node = keep()
        write("steps.csv", content)
        write("marker", b"")
        node.sweep(is_last=True)
    assert kept() == {"steps.csv": b"step\n1\n2\n", "steps (2).csv": b"step\n", "marker": b""}


def test_each_limit_admits_what_just_fits_and_names_the_rest(keep, kept, run, settings, signed_in):
    settings.FILES_PER_RUN, settings.FILE_BYTES_PER_RUN, settings.FILE_BYTES = (
        3,
        3 * 10**6,
        2 * 10**6,
    )
    job = keep()
    for path, size in [
        ("over.bin", 2 * 10**6 + 1),
        ("largest.bin", 2 * 10**6),
        ("beyond.bin", 10**6 + 1),
        ("filling.bin", 10**6),
        ("third", 0),
        ("fourth", 0),
        ("filling.bin", 1),
    ]:
        write(path, bytes(size))
        job.sweep(is_last=True)
    sizes = {path: len(content) for path, content in kept().items()}
    assert sizes == {"largest.bin": 2 * 10**6, "filling.bin": 10**6, "third": 0}
    outdated = File.objects.get(is_outdated=True)
    page = signed_in.get(f"/runs/{run.pk}/files?file={outdated.pk}").text
    for reason, paths in {
        "The limit for one file is 2 MB.": "over.bin",
        "A run may keep 3 MB of files, and that limit is reached.": "beyond.bin, filling.bin",
        "A run may keep 3 files, and that limit is reached.": "fourth",
    }.items():
        assert f"{reason} Not kept: {paths}." in page
        assert log_of(run).count(reason) == 1
    assert "A later version of this file was not kept." in page
    assert sum(size for _, size in store().files_in(RUNS)) == 3 * 10**6


def test_files_that_usually_hold_secrets_are_named_and_not_sent(keep, kept, run, signed_in):
    job, secret = keep(), [".env", "tool/.env.local", ".netrc", "home/.ssh/id_rsa"]
    for path in (*secret, ".environment", "my.env.txt"):
        write(path)
    job.sweep(is_last=True)
    assert set(kept()) == {".environment", "my.env.txt"}
    assert "may hold secrets" in log_of(run)
    page = signed_in.get(f"/runs/{run.pk}/files").text
    assert all(path in page for path in secret)


def test_a_job_says_why_its_end_waits_for_a_route(keep, capsys, monkeypatch):
    def refuse(*_, **__):
        raise NoAnswer("It answered 404.")

    job = keep()
    monkeypatch.setattr(Link, "post", refuse)
    slept = []
    clock = SimpleNamespace(monotonic=lambda: len(slept) * 10**6, sleep=slept.append)
    monkeypatch.setattr(keeper, "time", clock)
    write("notes.csv")
    job.start()
    job.finish()
    assert re.search(r"The job waits to send its files .* 404", capsys.readouterr().out)
