"""rlweb beside the Rays of a user's own scripts."""

import csv
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from rlweb.stack import processes, ray_head
from tests.builders import tiny
from tests.installation import Installation, chromium, wait_for
from tests.run_page import downloaded

pytestmark = [pytest.mark.ray, pytest.mark.stress]

SCRIPT = """
import sys, ray
ray.init(num_cpus=1, include_dashboard=False)
print(ray.get_runtime_context().gcs_address, flush=True)
for _ in sys.stdin:
    print(len(ray._private.state.jobs()), flush=True)
"""
NO_RETRIES = {"checkpoints": {"retries": 0}}


@pytest.fixture(scope="module")
def users_environment():
    """With the user's own token, and the temporary folder that rlweb is started with too."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield ray_head.environment(Path(folder), "1" * 64) | {"RAY_TMPDIR": folder}


@pytest.fixture(scope="module")
def rlweb(tmp_path_factory, users_environment):
    with Installation(tmp_path_factory.mktemp("beside")) as installation:
        installation.environment |= {
            name: users_environment[name] for name in ("TMPDIR", "RAY_TMPDIR")
        }
        yield installation.start()


@pytest.fixture(scope="module")
def scripts(rlweb, users_environment):
    """Two that call `ray.init()` while rlweb is up. Each has the `address` that it joined."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as cleanup:
        started = []
        for _ in range(2):
            script = subprocess.Popen(
                [sys.executable, "-c", SCRIPT], env=users_environment, **pipes
            )
            cleanup.enter_context(script)
            cleanup.callback(processes.kill, [psutil.Process(script.pid)])
            started.append(script)
        for script in started:
            script.address = script.stdout.readline().strip()
        yield started


def address_of(rlweb):
    (raylet,) = rlweb.processes("raylet/raylet")
    return re.search(r"--gcs-address=(\S+)", " ".join(raylet.cmdline()))[1]


def drivers_on(script):
    print(file=script.stdin, flush=True)
    return int(script.stdout.readline())


def test_jobs_join_rlwebs_ray_and_scripts_start_their_own(rlweb, scripts):
    assert len({address_of(rlweb), *(script.address for script in scripts)} - {""}) == 3
    # Left to itself, Ray takes the first of a set of addresses, so each hash seed is another draw.
    for seed in range(5):
        job = {"submission_id": f"draw-{seed}", "entrypoint": "echo joined $RAY_ADDRESS"}
        runtime_env = {"env_vars": {"PYTHONHASHSEED": str(seed)}}
        rlweb.ray("/api/jobs/", "POST", json=job | {"runtime_env": runtime_env})
    for route in (f"/api/jobs/draw-{seed}" for seed in range(5)):
        wait_for(lambda route=route: rlweb.ray(route)["end_time"], route)
        assert f"\njoined {address_of(rlweb)}\n" in "\n" + rlweb.ray(f"{route}/logs")["logs"]


def test_a_script_that_finds_rlwebs_ray_is_not_let_in(rlweb, users_environment):
    """As one with `address="auto"` does, when it has no Ray of its own."""
    program = f"import ray; ray.init(address={address_of(rlweb)!r})"
    done = subprocess.run(
        [sys.executable, "-c", program], env=users_environment, capture_output=True, text=True
    )
    assert (done.returncode, "AuthenticationError" in done.stderr) == (1, True), done.stderr


def test_ten_runs_with_no_retries_all_train_on_rlwebs_ray(rlweb, scripts):
    (node,) = rlweb.ray("/api/v0/nodes")["data"]["result"]["result"]
    for pk in [rlweb.launch(tiny(top=NO_RETRIES)) for _ in range(10)]:
        run = rlweb.wait(pk)
        assert (run["state"], run["iteration"], len(run["jobs"])) == ("finished", 2, 1), run
        job = rlweb.ray(f"/api/jobs/{run['jobs'][0]['submission_id']}")
        assert (job["driver_node_id"], bool(job["job_id"])) == (node["node_id"], True)
    assert [drivers_on(script) for script in scripts] == [1, 1]


@pytest.mark.full
@pytest.mark.needs("chromium")
def test_the_ppo_preset_goes_from_the_editor_to_its_csv(rlweb, scripts):
    with chromium() as browser:
        page = browser.new_page(base_url=rlweb.url)
        page.set_default_timeout(120_000)
        page.goto(rlweb.link)
        page.goto("/runs/new")
        page.get_by_role("link", name=re.compile("^PPO on CartPole")).click()
        page.locator('[data-field="debugging.seed"] input').fill("0")
        expect(page.locator("#fit")).to_contain_text("Fits now", timeout=120_000)
        page.get_by_role("button", name="Launch").click()
        expect(page.locator("#state")).to_have_text("finished", timeout=600_000)
        rows = list(csv.DictReader(downloaded(page, "Metrics as CSV").read_text().splitlines()))
    assert [int(row["iteration"]) for row in rows] == list(range(1, len(rows) + 1))
    assert float(rows[-1]["return_mean"]) >= 450
    assert len(rlweb.run(rlweb.api("GET", "runs").json()["results"][0]["id"])["jobs"]) == 1
    assert [drivers_on(script) for script in scripts] == [1, 1]
