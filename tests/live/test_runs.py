import json

import pytest

from tests.builders import tiny
from tests.installation import ROOT, preset, wait_for

pytestmark = pytest.mark.needs("redis-server")


def test_a_job_holds_exactly_its_bundles_and_the_next_run_waits_for_them(rlweb):
    large = tiny(
        stop={},
        resources={"num_cpus_for_main_process": 3},
        evaluation={
            "evaluation_num_env_runners": 1,
            "evaluation_interval": 2,
            "evaluation_duration": 3,
            "evaluation_config": {"num_cpus_per_env_runner": 0.5},
        },
    )
    first, second = rlweb.launch(large), rlweb.launch(tiny())
    assert rlweb.wait(first, lambda run: run["iteration"] > 4)["state"] == "running"
    assert rlweb.reserved() == [[{"CPU": 3}, {"CPU": 0.5}]]
    waiting = rlweb.run(second)
    assert waiting["state"] == "queued"
    assert "CPU: needs 1, has 0.5" in waiting["reason"]

    rlweb.api("POST", f"runs/{first}/stop")
    stopped = rlweb.wait(first)
    assert (stopped["state"], stopped["reason"]) == ("stopped", "Stopped by admin.")
    assert [each["iteration"] for each in stopped["checkpoints"]] == [stopped["iteration"]]
    evaluated = [each["iteration"] for each in rlweb.episodes(first) if each["evaluation"]]
    assert evaluated == [n for n in range(2, stopped["iteration"] + 1, 2) for _ in range(3)]
    assert rlweb.wait(second)["state"] == "finished"
    wait_for(lambda: not rlweb.reserved(), "the bundles to be given back")


def test_train_waits_for_a_multi_agent_preset_to_learn_and_export_writes_it(rlweb):
    done = rlweb.command("train", ROOT / "examples/ppo-speaker-listener.yaml", "--wait", "--json")
    launched = json.loads(done.stdout)
    assert launched["state"] == "finished"
    rows = rlweb.metrics(launched["id"])
    assert rows[0]["return_mean"] < -60
    assert rows[-1]["return_mean"] >= -45
    exported = rlweb.command("export", launched["id"], "--format", "jsonl").stdout.splitlines()
    assert [json.loads(line)["return_mean"] for line in exported] == [
        r["return_mean"] for r in rows
    ]


@pytest.mark.full
def test_the_slower_presets_learn(rlweb):
    """Launched together, since each leaves a core idle."""
    slugs = ["ppo-tag", "sac-pendulum", "dqn-cartpole", "impala-cartpole", "appo-cartpole"]
    launched = {slug: rlweb.launch(preset(slug, seed=0)) for slug in slugs}
    runs = {slug: rlweb.wait(pk, timeout=1800, every=1) for slug, pk in launched.items()}
    hunters = [row["module_return_mean/hunter"] for row in rlweb.metrics(runs.pop("ppo-tag")["id"])]
    assert max(hunters[-15:]) > 2 * sum(hunters[:5]) / 5
    # No seed repeats an asynchronous run, and about one of APPO's in five swings below 450.
    rows = rlweb.metrics(runs.pop("appo-cartpole")["id"])
    assert max(row.get("return_mean", 0) for row in rows) >= 300
    for slug, run in runs.items():
        assert run["return_mean"] >= run["spec"]["stop"]["return"], (slug, run["reason"])


@pytest.mark.full
def test_a_run_whose_remote_runner_only_crashes_fails_with_its_cause(rlweb):
    run = rlweb.train(
        tiny(
            stop={"return": 1e9},
            environment={"env_config": {"fail_at": 50}},
            env_runners={"num_env_runners": 1},
            fault_tolerance={"delay_between_env_runner_restarts_s": 0},
        ),
        timeout=400,
    )
    assert run["state"] == "failed"
    assert run["reason"].endswith("ArithmeticError: scripted failure at step 50")
