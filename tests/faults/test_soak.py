"""Kills 100 processes of a real installation at random, while sweeps run on it."""

import random
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress

import psutil
import pytest
import requests

from rlweb.stack.processes import is_alive
from tests.faults import truth
from tests.installation import ENDED, Installation, wait_for
from trainer.envs.checks import probe

pytestmark = [pytest.mark.ray, pytest.mark.full, pytest.mark.needs("redis-server")]

KILLS, ITERATIONS, RETRIES = 100, 60, 100
RATES = {"grid_search": [0.0001, 0.0002, 0.0003, 0.0004]}


def kind_of(process, root):
    """Its program, less what differs from one start to the next, and its depth under `rlweb up`."""
    words = [word for part in process.cmdline() for word in part.split()]
    program = next(word for word in words if not re.search(r"python[\d.]*$|^-", word))
    depth = [parent.pid for parent in process.parents()].index(root)
    name = program.rpartition("/")[2]
    return re.sub(r"(ray::\w+|ray-dashboard).*", r"\1", name), depth


def candidates(rlweb):
    """Every descendant of `rlweb up`, by kind. Idle workers and dashboard modules are one each."""
    found = defaultdict(list)
    for process in rlweb.processes():
        with suppress(psutil.Error, StopIteration, ValueError):  # It has just ended.
            found[kind_of(process, rlweb.process.pid)].append(process)
    return found


def runs_of(rlweb):
    def ask():
        with suppress(requests.RequestException):  # The web server has been killed.
            return [rlweb.api("GET", "runs").json()["results"]]

    return wait_for(ask, "the web server")[0]


def keep_a_sweep_going(rlweb):
    """Returns how far each run has got."""
    runs = runs_of(rlweb)
    if all(run["state"] in ENDED for run in runs):
        sweep = truth.known_spec({"iterations": ITERATIONS})
        sweep["config"]["training"]["lr"] = RATES
        sweep["checkpoints"]["retries"] = RETRIES
        assert rlweb.api("POST", "sweeps", json=sweep).ok
    return {(run["id"], run["iteration"]) for run in runs if run["state"] == "running"}


def count_training(rlweb):
    return sum(bool(iteration) for _, iteration in keep_a_sweep_going(rlweb))


def wait_for_training(rlweb):
    before = keep_a_sweep_going(rlweb)

    def has_trained():
        return any(iteration for _, iteration in keep_a_sweep_going(rlweb) - before)

    wait_for(has_trained, "a run to train", timeout=600, every=0.5)


def test_every_run_ends_true_after_100_random_kills(tmp_path):
    rng, killed = random.Random(0), Counter()
    with Installation(tmp_path).start() as rlweb:
        # A job that is still starting has a fork for its random baseline, too briefly to be drawn.
        wait_for(lambda: count_training(rlweb) == 2, "both CPUs to train", timeout=600, every=0.5)
        # What probes environments dies with the web server, and only a launch starts another.
        offered = {kind for kind in candidates(rlweb) if kind[0] != probe.__name__}
        while killed.total() < KILLS:
            # Of the kinds killed least, so that none is left out by chance.
            alive = candidates(rlweb)
            if not alive:
                continue
            fewest = min(killed[kind] for kind in alive)
            kind = rng.choice(sorted(kind for kind in alive if killed[kind] <= fewest + 1))
            victim = rng.choice(alive[kind])
            with suppress(psutil.NoSuchProcess):
                victim.kill()
                killed[kind] += 1
                print(time.strftime("%X"), killed.total(), *kind, flush=True)
            wait_for(lambda victim=victim: not is_alive(victim), f"{kind} to die")
            if rng.random() < 0.4:
                wait_for_training(rlweb)
            else:
                time.sleep(rng.uniform(0, 3))  # The next kill then meets a recovery half done.
            assert rlweb.process.poll() is None, rlweb.said()

        assert offered <= set(+killed)
        ended = "every run to end"
        wait_for(lambda: all(run["state"] in ENDED for run in runs_of(rlweb)), ended, 900, every=2)
        runs = [rlweb.run(run["id"]) for run in runs_of(rlweb)]
        print(f"{len(runs)} runs in {sum(len(run['jobs']) for run in runs)} jobs")
        for run in runs:
            assert (run["state"], run["iteration"]) == ("finished", ITERATIONS), run["jobs"]
            jobs = ["failed"] * (len(run["jobs"]) - 1) + ["finished"]
            truth.assert_true(rlweb, run, {"iteration": 0}, jobs=jobs)
        truth.assert_nothing_is_left(rlweb)
        wait_for(lambda: rlweb.session.get(f"{rlweb.url}/healthz").ok, "every part to be healthy")
        wait_for(
            lambda: (
                {each["state"] for each in rlweb.api("GET", "sweeps").json()["results"]}
                == {"finished"}
            ),
            "the sweeps to end",
        )
