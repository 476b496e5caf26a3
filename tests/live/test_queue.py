"""The learner queue, in real runs."""

import pytest
from playwright.sync_api import expect

from tests.installation import preset

pytestmark = pytest.mark.needs("redis-server", "chromium")
FULL = pytest.mark.full


def slowed(spy, algorithm, learners, policy="drop_oldest", **more):
    spec = preset(f"{algorithm.lower()}-cartpole", stop={"env_steps": 15_000})
    spec["config"]["learners"] = {"num_learners": learners}
    spec["config"]["training"]["train_batch_size_per_learner"] = 128
    spec["config"]["env_runners"] |= {"num_envs_per_env_runner": 4}
    return spec | {"learner_queue": {"policy": policy}} | spy(f"Slow{algorithm}", **more)


def account(rlweb, run):
    assert run["state"] == "finished", run["reason"]
    rows = [
        {k.removeprefix("pipeline/"): v for k, v in row.items()} for row in rlweb.metrics(run["id"])
    ]
    for row in rows:
        for unit in ("batches", "steps"):
            assert row[f"{unit}_queued"] == sum(
                row[f"{unit}_{fate}"] for fate in ("trained", "dropped", "waiting")
            )
    return rows[-1]


@FULL
@pytest.mark.parametrize(("algorithm", "learners"), [("Impala", 0), ("Impala", 1), ("Appo", 1)])
def test_a_slow_learner_takes_the_oldest_and_the_oldest_are_dropped(
    page, rlweb, spy, algorithm, learners
):
    run = rlweb.train(slowed(spy, algorithm, learners))
    last = account(rlweb, run)
    numbers, behind, steps = zip(*spy.notes()[: int(last["batches_trained"])], strict=True)
    assert list(numbers) == sorted(set(numbers))
    # A batch was skipped only with the queue full, and then the next taken had two behind it.
    skipped = [now - before - 1 for before, now in zip((0, *numbers), numbers, strict=False)]
    assert {later for gap, later in zip(skipped, behind, strict=True) if gap} == {2}
    assert 0 < sum(skipped) <= last["batches_dropped"]
    assert last["batches_queued"] - numbers[-1] == last["batches_waiting"] + last[
        "batches_dropped"
    ] - sum(skipped)
    assert sum(steps) == last["steps_trained"]
    assert last["steps_sampled"] == run["env_steps"]
    assert last["steps_sampled"] == pytest.approx(
        last["steps_queued"] + last["steps_discarded"], abs=512 * learners
    )

    page.goto(f"/runs/{run['id']}")
    expect(page.locator("#bottleneck")).to_contain_text("The learner is the bottleneck")
    expect(page.locator("#steps-dropped")).to_have_text(f"{last['steps_dropped']:,.0f}")
    expect(page.locator("#pipeline-charts h3")).to_have_count(5)
    page.locator("#pipeline-charts").scroll_into_view_if_needed()
    depth = page.locator('#pipeline-charts [data-title="Queue depth"]')
    expect(depth.locator(".legendtext")).to_have_text(["depth", "capacity"])


@FULL
def test_what_rllibs_own_queue_makes_it_discard_is_counted(rlweb, spy):
    last = account(rlweb, rlweb.train(slowed(spy, "Impala", 1, "rllib")))
    assert (last["steps_dropped"], last["steps_discarded"] > last["steps_queued"]) == (0, True)
    assert last["steps_sampled"] == pytest.approx(
        last["steps_queued"] + last["steps_discarded"], abs=512
    )


@FULL
def test_an_error_in_the_learners_thread_fails_the_run(rlweb, spy):
    run = rlweb.train(slowed(spy, "Appo", 0, "rllib", breaks_at=2))
    assert (run["state"], "The learner broke." in run["reason"]) == ("failed", True)


@FULL
@pytest.mark.parametrize("slug", ["impala-cartpole", "appo-cartpole"])
def test_it_learns_with_this_queue(rlweb, slug):
    spec = preset(slug, seed=0, stop={"return": 150, "env_steps": 400_000})
    assert spec["learner_queue"] == {"policy": "drop_oldest", "size": 3}
    run = rlweb.train(spec, timeout=600)
    print(slug, run["wall_time"], account(rlweb, run)["steps_dropped"], run["env_steps"])
    assert run["return_mean"] >= 150
