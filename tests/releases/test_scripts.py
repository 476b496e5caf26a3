"""The scripts that a release downloaded for its presets still train."""

import json
from importlib.util import find_spec

import pytest

from tests.installation import with_own_ray
from tests.releases.test_promises import each_release

NEEDS = {"ppo-pong": "ale_py", "ppo-inverted-pendulum": "mujoco"}
TRAIN_ONCE = """
import json, runpy, sys
import ray
from ray.rllib.algorithms import Algorithm

class Trained(Exception):
    pass

def train_once(algorithm, train=Algorithm.train):
    sampled = 0
    while not sampled:  # An asynchronous algorithm's first iteration may have no sample.
        sampled = train(algorithm).get("num_env_steps_sampled_lifetime", 0)
    algorithm.stop()
    raise Trained(sampled)

Algorithm.train = train_once
ray.init(address="local", num_cpus=16, include_dashboard=False, log_to_driver=False)
ray.init = lambda: None
steps = {}
for script in sys.argv[1:]:
    try:
        runpy.run_path(script, run_name="__main__")
    except Trained as trained:
        steps[script] = int(trained.args[0])
print(json.dumps(steps))
"""


def scripts_of(release):
    """Returns them by preset, but for those whose environment is not installed."""
    scripts = json.loads((release / "scripts.json").read_text())
    return {slug: text for slug, text in scripts.items() if find_spec(NEEDS.get(slug, "ray"))}


@each_release
@pytest.mark.parametrize("extra", [None, *NEEDS.values()])
def test_each_builds_its_config(release, extra):
    if extra:
        pytest.importorskip(extra)
    scripts = {slug: text for slug, text in scripts_of(release).items() if NEEDS.get(slug) == extra}
    assert scripts
    for slug, text in scripts.items():
        made = {"__name__": slug}
        exec(text, made)
        made["config"].validate()
        algorithm = slug.partition("-")[0].replace("mappo", "ppo")
        assert made["config"].algo_class.__name__.lower() == algorithm


@pytest.mark.ray
@pytest.mark.stress
@each_release
def test_each_trains(release, tmp_path):
    scripts = {f"{slug}.py": text for slug, text in scripts_of(release).items()}
    for name, text in scripts.items():
        (tmp_path / name).write_text(text)
    steps = with_own_ray(["-c", TRAIN_ONCE], *scripts, cwd=tmp_path)
    assert (list(steps), min(steps.values()) > 0) == (list(scripts), True)
