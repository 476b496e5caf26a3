"""Packages on a real installation."""

import json
import re

import psutil
import pytest
from playwright.sync_api import expect

from tests.builders import tiny
from tests.files import write_files, zipped
from tests.installation import ROOT, wait_for
from tests.job import test_named_code
from tests.live.test_browser import traces
from tests.run_page import open_tab
from trainer.spec import yaml_io

pytestmark = pytest.mark.needs("redis-server")

EXAMPLE = ROOT / "examples" / "rendezvous"
PAID = """
    import os
    with open({witness!r}, "a") as witness:
        print(os.getpid(), file=witness)

    import gymnasium
    from trainer.envs.scripted import Countdown

    class Paid(Countdown):
        def step(self, action):
            seen, _, *rest = super().step(action)
            if self.script.total_steps == 30 and {crash}:
                raise RuntimeError("fell off the map")
            return seen, {reward}, *rest
"""


def package(folder, reward=1.0, crash=False):
    source = PAID.format(witness=str(folder.parent / "witness"), reward=reward, crash=crash)
    others = ["setup.py", "conftest.py", "__init__.py", "sitecustomize.py", "trainer.py"]
    return write_files(folder, dict.fromkeys(["paid.py", *others], source))


def train(rlweb, spec, folder, *options):
    return rlweb.command("train", "-", "--code", folder, "--json", *options, input=json.dumps(spec))


@pytest.mark.full
def test_the_example_learns_by_one_command_and_logs_its_own_metrics(rlweb):
    done = rlweb.command("train", EXAMPLE / "spec.yaml", "--code", EXAMPLE, "--wait", "--json")
    assert done.returncode == 0, done.stderr
    rows = rlweb.metrics(json.loads(done.stdout)["id"])
    assert (rows[0]["curriculum/reach"], rows[-1]["curriculum/reach"]) == (2, 11)
    assert rows[0]["return_mean"] < 0.8
    assert rows[-1]["return_mean"] > 1.2
    assert rows[-1]["length_mean"] > 2.5  # From a reach of 2, they would meet in under 2 steps.


@pytest.mark.needs("chromium")
def test_the_example_is_uploaded_checked_and_launched_in_the_browser(page, tmp_path):
    files = {f"meeting/{path.name}": path.read_bytes() for path in EXAMPLE.glob("*.*")}
    spec = yaml_io.read(files["meeting/spec.yaml"]) | {"mapping": [], "stop": {"iterations": 3}}
    (tmp_path / "meeting.zip").write_bytes(zipped(files | {"meeting/spec.yaml": json.dumps(spec)}))
    page.goto("/code")
    page.get_by_label("Zip").set_input_files(tmp_path / "meeting.zip")
    page.get_by_role("button", name="Upload").click()
    page.get_by_role("link", name="New run from spec.yaml").click()
    page.wait_for_load_state()

    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#check-cause")).to_contain_text("plays each agent (walker_0, walker_1)")
    expect(page.locator("#check")).to_contain_text(re.compile(r"[\d,.]+ steps per second"))
    expect(page.locator("#check img")).to_have_js_property("naturalWidth", 240)
    page.locator("#plan").get_by_role("button", name="Set mapping").click()
    expect(page.locator("#agents .module")).to_have_text(["walker_0", "walker_1"])
    page.get_by_role("button", name="Check", exact=True).click()
    expect(page.locator("#check-state")).to_have_text("passed")
    expect(page.locator("#check")).to_contain_text("WalkerNet with 358 parameters")

    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#state")).to_have_text("finished")
    assert wait_for(lambda: traces(page, "curriculum/reach"), "its chart")[0]["y"][0] == 2
    open_tab(page, "Config")
    page.locator("#code").get_by_role("link", name="world.py").click()
    expect(page.locator("#source")).to_contain_text("class Rendezvous(ParallelEnv):")


@pytest.mark.full
def test_runs_of_two_snapshots_train_at_once_and_no_code_runs_in_the_server(rlweb, tmp_path):
    folder, spec = package(tmp_path / "paid", reward=1.0), tiny("code:paid.Paid")
    old = rlweb.wait(json.loads(train(rlweb, spec, folder).stdout)["id"])
    assert old["state"] == "finished", old["reason"]
    package(folder, reward=3.0)
    remote = tiny("code:paid.Paid", stop={}, env_runners={"num_env_runners": 1})
    new = json.loads(train(rlweb, remote, folder).stdout)["id"]
    clone = rlweb.launch(old["spec"] | {"stop": {}})
    for pk, reward in ((new, 3), (clone, 1), (old["id"], 1)):
        rlweb.wait(pk, lambda run: run["episode_count"])
        assert {e["return"] / e["length"] for e in rlweb.episodes(pk)} == {reward}
    assert [rlweb.run(pk)["state"] for pk in (new, clone)] == ["running"] * 2

    signed_in = rlweb.session.get(rlweb.command("link").stdout.strip())
    pages = [f"/diff?a=run-{new}&b=run-{clone}", f"/runs/new/edit?run={new}", "/code/paid"]
    for path in (
        *pages,
        f"/runs/{new}",
        f"/runs/{new}/charts",
        f"/runs/{new}/config",
        f"/api/v1/runs/{new}/spec?format=py",
    ):
        assert rlweb.session.get(rlweb.url + path, allow_redirects=False).status_code == 200
    rlweb.session.cookies.clear()
    assert signed_in.ok
    parts = [*rlweb.processes("gunicorn"), *rlweb.processes("celery")]
    server = {p.pid for part in parts for p in (part, *part.children(recursive=True))}
    ran_in = set(map(int, (tmp_path / "witness").read_text().split()))
    assert len(server) >= 4
    assert not ran_in & server
    alive = [psutil.Process(pid).cmdline()[0] for pid in ran_in if psutil.pid_exists(pid)]
    assert len(alive) >= 3
    assert all(title.startswith("ray::") for title in alive)


@pytest.mark.full
def test_a_crash_in_a_remote_runner_fails_the_run_with_the_users_traceback(rlweb, tmp_path):
    spec = tiny("code:paid.Paid", stop={}, env_runners={"num_env_runners": 1})
    done = train(rlweb, spec, package(tmp_path / "paid", crash=True), "--wait")
    assert done.returncode == 1
    assert done.stderr.endswith("RuntimeError: fell off the map (paid.py, line 13, in step)\n")
    run = rlweb.run(json.loads(done.stdout)["id"])
    assert run["own_traceback"].splitlines()[1] == '  File "paid.py", line 13, in step'


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("import util", "SyntaxError: invalid syntax (util.py, line 1)"),
        ("Paid.step = lambda *_: exit('sim died')", "sys.exit('sim died') was called (paid.py"),
    ],
)
def test_errors_that_ray_would_blur_are_named_and_not_retried(rlweb, tmp_path, line, cause):
    folder = write_files(package(tmp_path / "paid"), {"util.py": "def f(:"})
    (folder / "paid.py").write_text(f"{(folder / 'paid.py').read_text()}\n{line}\n")
    done = train(rlweb, tiny("code:paid.Paid"), folder, "--wait")
    assert cause in done.stderr
    assert len(rlweb.run(json.loads(done.stdout)["id"])["jobs"]) == 1


@pytest.mark.full
def test_what_one_run_writes_into_its_package_reaches_no_other(rlweb, tmp_path):
    reward = "float(open('pay').read()) + 0 * open('pay', 'a').write('1')"
    folder = write_files(package(tmp_path / "paid", reward=reward), {"pay": "1."})
    spec = tiny("code:paid.Paid", debugging={"seed": 0})
    runs = [json.loads(train(rlweb, spec, folder, "--wait").stdout) for _ in "ab"]
    first, second = (rlweb.episodes(run["id"])[0]["return"] for run in runs)
    assert first == second


@pytest.mark.full
def test_a_check_runs_beside_a_full_cluster_and_catches_a_reward_that_is_not_finite(
    rlweb, tmp_path
):
    full = rlweb.launch(tiny(stop={}, resources={"num_cpus_for_main_process": 4}))
    rlweb.launch(tiny())
    folder = package(tmp_path / "paid", reward="float('nan')")
    done = train(rlweb, tiny("code:paid.Paid"), folder, "--check")
    assert done.returncode == 1
    assert json.loads(done.stdout)["reason"] == "At step 1, the reward is nan, not a finite number."
    assert rlweb.run(full)["state"] in ("starting", "running")


@pytest.mark.full
def test_requirements_are_installed_if_asked_and_a_failure_is_named(rlweb, tmp_path):
    about = "sim-1.dist-info"
    wheel = {
        "sim.py": "REWARD = 4.0",
        f"{about}/METADATA": "Metadata-Version: 2.1\nName: sim\nVersion: 1\n",
        f"{about}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{about}/RECORD": "",
    }
    folder = package(tmp_path / "paid", reward="__import__('sim').REWARD")
    listed = "--no-index\n--find-links wheels\nray==1.0\n"
    files = {"wheels/sim-1-py3-none-any.whl": zipped(wheel), "requirements.txt": listed + "sim"}
    spec = tiny("code:paid.Paid", env_runners={"num_env_runners": 1})
    asked = spec | {"code": {"requirements": True}}
    assert (
        "No module named 'sim'" in train(rlweb, spec, write_files(folder, files), "--wait").stderr
    )
    done = train(rlweb, asked, folder, "--wait")
    assert done.returncode == 0, done.stderr
    assert {e["return"] / e["length"] for e in rlweb.episodes(json.loads(done.stdout)["id"])} == {4}
    write_files(folder, {"requirements.txt": listed + "sim==2"})
    failed = train(rlweb, asked, folder, "--wait").stderr
    assert "could not be installed" in failed
    assert "No matching distribution found for sim==2" in failed


@pytest.mark.full
def test_a_librarys_algorithm_with_a_shared_encoder_is_checked_trained_and_used(rlweb):
    case = test_named_code.CASES["borrowed"]
    assert train(rlweb, case["spec"], test_named_code.TEAM, "--check").returncode == 0
    done = train(rlweb, case["spec"], test_named_code.TEAM, "--wait")
    assert done.returncode == 0, done.stderr
    run = rlweb.run(pk := json.loads(done.stdout)["id"])
    played = {(part["agent"], part["module"]) for e in rlweb.episodes(pk) for part in e["agents"]}
    assert played == {("0", "p0"), ("1", "p1")}
    checkpoint = f"checkpoints/{run['checkpoints'][0]['id']}"
    assert rlweb.job(f"{checkpoint}/evaluations", episodes=2)["state"] == "finished"
    assert rlweb.job(f"{checkpoint}/exports", module="p0")["state"] == "finished"
    resumed = rlweb.api("POST", f"runs/{pk}/resume", json={"stop": {"iterations": 3}})
    assert resumed.ok, resumed.text
    assert rlweb.wait(pk)["reason"] == "Reached iteration 3."

    rlweb.session.get(rlweb.command("link").stdout.strip())
    pages = [f"/runs/{pk}{tab}" for tab in ("", "/charts", "/episodes", "/matchups")]
    for path in (*pages, f"/{checkpoint}", f"/runs/new/edit?run={pk}", "/code/team"):
        assert rlweb.session.get(rlweb.url + path, allow_redirects=False).status_code == 200, path
    rlweb.session.cookies.clear()
