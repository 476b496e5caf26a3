"""Faults of a whole installation: its supervisor, its disk, and its folder."""

import os
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from rlweb.stack import processes
from rlweb.stack.processes import is_alive
from tests.faults import truth
from tests.installation import Installation, wait_for

pytestmark = [
    pytest.mark.ray,
    pytest.mark.stress,
    pytest.mark.full,
    pytest.mark.needs("redis-server"),
]


def test_rlweb_up_is_killed_and_started_again(tmp_path):
    with Installation(tmp_path) as rlweb:
        before = truth.under_way(rlweb.start())
        orphans = rlweb.processes()
        runtime = Path(rlweb.wiring["broker_url"].partition("://")[2]).parent
        rlweb.process.kill()
        rlweb.process.wait()
        try:
            rlweb.start()
            assert ([each for each in orphans if is_alive(each)], runtime.exists()) == ([], False)
        finally:
            processes.kill(orphans)
        run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
        truth.assert_true(rlweb, run, before, jobs=["failed", "stopped"])
        truth.assert_nothing_is_left(rlweb)


def test_ctrl_c_saves_and_the_next_start_resumes_in_a_renamed_folder(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("old")) as old:
        before = truth.under_way(old.start())
    with Installation(tmp_path_factory.mktemp("new")) as rlweb:
        old.data.rename(rlweb.data)
        run = truth.stopped(rlweb.start(), truth.in_a_new_job(rlweb, before))
        truth.assert_true(rlweb, run, before, jobs=["stopped", "stopped"])
        assert not any(row["superseded"] for row in rlweb.metrics(run["id"], superseded=True))
        assert rlweb.api("POST", f"runs/{run['id']}/resume").ok
        run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, run))
        truth.assert_true(rlweb, run, before, jobs=["stopped"] * 3)
    assert not old.data.exists()


def test_a_backup_of_a_live_run_is_restored_and_resumed(tmp_path_factory):
    backup = tmp_path_factory.mktemp("backup") / "rlweb.zip"
    with Installation(tmp_path_factory.mktemp("old")) as old:
        before = truth.under_way(old.start())
        assert old.command("backup", backup).returncode == 0
        assert "already running" in old.command("restore", backup).stderr
        run = truth.stopped(old, truth.gone_on(old, before))
        truth.assert_true(old, run, before, jobs=["stopped"])
    with Installation(tmp_path_factory.mktemp("new")) as rlweb:
        assert rlweb.command("restore", backup).returncode == 0
        assert rlweb.start().api("POST", f"runs/{run['id']}/resume").ok
        run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
        truth.assert_true(rlweb, run, before, jobs=["stopped", "stopped"])


@pytest.fixture
def small_disk(tmp_path):
    if os.geteuid():
        pytest.skip("Mounting a file system takes root")
    (folder := tmp_path / "data").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "none", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.needs("mount")
def test_the_data_disk_is_full_as_the_job_ends(tmp_path, small_disk):
    with Installation(tmp_path) as rlweb:
        before = truth.under_way(rlweb.start(), truth.known_spec({"iterations": 60}))
        rlweb.session.get(rlweb.link)

        def has_ended_on_a_full_disk():
            with suppress(OSError), (small_disk / "filler").open("ab", buffering=0) as filler:
                while shutil.disk_usage(small_disk).free:
                    filler.write(bytes(4096))
            return "The job has finished" in rlweb.ray_log(before)

        wait_for(has_ended_on_a_full_disk, "the job to end")
        assert rlweb.run(before["id"])["state"] == "running"
        assert (
            "disk has 0\xa0bytes free" in rlweb.session.get(f"{rlweb.url}/runs/{before['id']}").text
        )
        (small_disk / "filler").unlink()
        truth.assert_true(rlweb, rlweb.wait(before["id"]), before, jobs=["finished"])
        truth.assert_nothing_is_left(rlweb)
