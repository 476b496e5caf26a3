"""A run whose metrics and episodes are known in advance, and what must hold of it after a fault."""

import itertools

import pytest

from tests.builders import tiny
from tests.installation import wait_for
from trainer.seeds import derive

SEED, BATCH, EVERY = 3, 100, 4


def known_spec(stop=None, step_seconds=0.003, **sections):
    return tiny(
        stop=stop or {},
        top={"checkpoints": {"every_iterations": EVERY}},
        environment={"env_config": {"step_seconds": step_seconds}},
        debugging={"seed": SEED},
        **sections,
    )


def under_way(rlweb, spec=None):
    """With a checkpoint, and an iteration past it."""
    pk = rlweb.launch(spec or known_spec())
    run = rlweb.wait(pk, lambda run: run["checkpoints"] and run["iteration"] % EVERY == 1)
    assert run["state"] == "running", run["reason"] + run["traceback"]
    return run


def gone_on(rlweb, before, by=EVERY):
    run = rlweb.wait(before["id"], lambda run: run["iteration"] >= before["iteration"] + by)
    assert run["state"] == "running", run["reason"]
    return run


def in_a_new_job(rlweb, before):
    """Which has carried on from a checkpoint, and trained."""
    count = len(before["jobs"])
    run = rlweb.wait(before["id"], lambda run: run["jobs"][count:] and run["state"] == "running")
    assert (run["state"], run["jobs"][-1]["start_iteration"] >= EVERY) == ("running", True), run[
        "reason"
    ]
    return gone_on(rlweb, run, by=2)


def stopped(rlweb, run):
    rlweb.api("POST", f"runs/{run['id']}/stop")
    run = rlweb.wait(run["id"])
    assert (run["state"], run["reason"]) == ("stopped", "Stopped by admin.")
    return run


def longest_iteration(rlweb, run):
    times = (row["wall_time"] for row in rlweb.metrics(run["id"]))
    return max(later - earlier for earlier, later in itertools.pairwise(times))


def true_episodes(start, end, runner):
    """Of a job that goes from one iteration to another."""
    steps = start * BATCH
    seed = derive(SEED, "iteration", start) if start else SEED
    for number in itertools.count(derive(seed, runner, 1, "environments")):
        steps += (length := 20 + number % 7)
        if steps > end * BATCH:
            return
        yield -(-steps // BATCH), length, length * (length + 1) / 2


def stored_episodes(rlweb, pk, **query):
    return [(e["iteration"], e["length"], e["return"]) for e in rlweb.episodes(pk, **query)]


def assert_true(rlweb, run, before, *, jobs, runner=0):
    """`before` is the run as seen before the fault. `jobs` are the states of its jobs."""
    assert [job["state"] for job in run["jobs"]] == jobs, run["jobs"]
    pk, last = run["id"], run["iteration"]
    assert run["checkpoints"][-1]["iteration"] == last
    rows = rlweb.metrics(pk)
    assert [(r["iteration"], r["env_steps"]) for r in rows] == [
        (n, BATCH * n) for n in range(1, last + 1)
    ]
    assert [row["wall_time"] for row in rows] == sorted(row["wall_time"] for row in rows)

    spans = itertools.pairwise([*(job["start_iteration"] or 0 for job in run["jobs"]), last])
    expected = [each for span in spans for each in true_episodes(*span, runner)]
    assert stored_episodes(rlweb, pk) == expected
    for row in rows:
        window = [paid for ended_in, _, paid in expected if ended_in <= row["iteration"]][-100:]
        assert row["return_mean"] == pytest.approx(sum(window) / len(window))

    # What the first job had handed in is all still there, superseded or not.
    seen = before["iteration"]
    kept = rlweb.metrics(pk, superseded=True)[:seen]
    assert [row["iteration"] for row in kept] == list(range(1, seen + 1))
    acknowledged = list(true_episodes(0, seen, runner))
    assert stored_episodes(rlweb, pk, superseded=True)[: len(acknowledged)] == acknowledged


def assert_nothing_is_left(rlweb):
    def left():
        jobs = [
            job for job in rlweb.ray("/api/jobs/") if job["submission_id"] and not job["end_time"]
        ]
        names = ("-m trainer http", "ray::AlgorithmActor", "EnvRunner", "ray::JobSupervisor")
        return jobs + rlweb.reserved() + [each for name in names for each in rlweb.processes(name)]

    try:
        wait_for(lambda: not left(), "the cluster to be idle", timeout=60)
    except TimeoutError:
        pytest.fail(f"Left over: {left()}")
