"""Any process of `rlweb up` is killed, and rlweb comes back by itself."""

import signal
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest
import requests

from rlweb.stack.processes import is_alive
from tests.builders import tiny
from tests.faults import truth
from tests.installation import Installation, wait_for
from tests.servers import serving

pytestmark = [pytest.mark.ray, pytest.mark.stress, pytest.mark.needs("redis-server")]


@pytest.fixture(scope="module")
def rlweb(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("restarts")) as installation:
        yield installation.start()


def kill_one(rlweb, name):
    """Kills the youngest process of that name alone, and leaves its parent and its children."""
    doomed = max(wait_for(lambda: rlweb.processes(name), name), key=lambda process: process.pid)
    with suppress(psutil.NoSuchProcess):
        doomed.send_signal(signal.SIGKILL)
    wait_for(lambda: not is_alive(doomed), f"{name} to die")


def await_rays_api(rlweb):
    def answers():
        try:
            return rlweb.ray("/api/version") and rlweb.ray("/api/v0/nodes")["result"]
        except requests.RequestException:
            return False

    wait_for(answers, "Ray's API")


def await_passes(rlweb, part):
    """Waits for new heartbeats of that part. With no run launched, only the schedule makes any."""
    seen = set()

    def has_beaten_again():
        with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3")) as database:
            query = "SELECT seen_at FROM cluster_heartbeat WHERE part = ?"
            seen.update(database.execute(query, [part]))
        return len(seen) > 2

    wait_for(has_beaten_again, f"heartbeats of {part}", timeout=90)


def test_the_schedule_and_rays_dashboard_come_back(rlweb):
    (raylet,) = rlweb.processes("raylet/raylet")
    for name in ("rlweb.celery", "dashboard/dashboard.py", "log_monitor.py"):
        kill_one(rlweb, name)
    await_passes(rlweb, "ray")
    wait_for(lambda: rlweb.processes("log_monitor.py"), "another log monitor", timeout=30)
    assert is_alive(raylet)


@pytest.mark.full
def test_they_come_back_under_a_run_and_notice_its_death(rlweb):
    before = truth.under_way(rlweb)
    for name in ("rlweb.celery", "dashboard/dashboard.py", "log_monitor.py"):
        kill_one(rlweb, name)
    await_rays_api(rlweb)
    run = truth.gone_on(rlweb, before)
    assert len(run["jobs"]) == 1
    kill_one(rlweb, "-m trainer http")
    run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
    truth.assert_true(rlweb, run, before, jobs=["failed", "stopped"])


@pytest.mark.full
def test_each_process_that_holds_no_state_is_killed_under_one_job(rlweb):
    before = truth.under_way(rlweb)
    count = len(rlweb.processes("ray-dashboard-"))
    modules = [f"ray-dashboard-{name}Head" for name in ("Job", "State", "Node", "Event")]
    for name in (*modules, "resource_tracker", "_private/monitor.py", "gunicorn", "redis-server"):
        kill_one(rlweb, name)
        await_rays_api(rlweb)
    (dashboard,) = rlweb.processes("dashboard/dashboard.py")
    (forkserver,) = [child for child in dashboard.children() if child.children()]
    orphans = forkserver.children()
    forkserver.kill()
    wait_for(lambda: not any(map(is_alive, orphans)), "the forkserver's modules to end")
    wait_for(lambda: len(rlweb.processes("ray-dashboard-")) == count, "new modules")
    await_rays_api(rlweb)
    assert rlweb.train(tiny())["state"] == "finished"
    run = truth.stopped(rlweb, truth.gone_on(rlweb, before))
    truth.assert_true(rlweb, run, before, jobs=["stopped"])


@pytest.mark.parametrize("agent", ["ray::DashboardAgent", "ray::RuntimeEnvAgent"])
@pytest.mark.full
def test_an_agent_of_the_raylet_is_killed(rlweb, agent):
    before = truth.under_way(rlweb)
    kill_one(rlweb, agent)
    run = truth.stopped(rlweb, truth.in_a_new_job(rlweb, before))
    truth.assert_true(rlweb, run, before, jobs=["failed", "stopped"])


@pytest.mark.parametrize(("name", "redis"), [("redis-server", True), ("rlweb.celery", False)])
@pytest.mark.full
def test_a_part_is_killed_again_and_again(tmp_path, name, redis):
    with serving(lambda *_: (503, b"")) as no_ray, Installation(tmp_path, redis=redis) as rlweb:
        rlweb.environment["RLWEB_RAY_ADDRESS"] = no_ray
        rlweb.start()
        for _ in range(11):
            kill_one(rlweb, name)
        await_passes(rlweb, "worker")
