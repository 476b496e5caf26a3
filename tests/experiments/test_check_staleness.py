"""A check speaks for a draft until something changes that it depends on."""

import pytest

from rlweb.checks import services
from rlweb.checks.staleness import changed_since
from rlweb.runs.selectors import planning
from tests.builders import default_project, spec
from trainer.spec.paths import changed

pytestmark = pytest.mark.usefixtures("two_cpus")

LAYERS = "rl_module.model_config.fcnet_hiddens"


def outdated_by(user, data, changes):
    check = services.start(user, data)
    draft = planning.plan(changed(data, changes), project=default_project()).checked
    return changed_since(check, draft)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("algorithm", "PPO"),
        ("environment.env", "Acrobot-v1"),
        ("environment.env_config", {"max_episode_steps": 5}),
        ("observations.normalize", True),
        (LAYERS, [8]),
        (LAYERS, "not sizes"),
        ("training.dueling", False),
    ],
)
def test_what_shapes_the_environment_or_the_modules_outdates_it(admin, path, value):
    assert outdated_by(admin, spec("DQN"), {path: value}) == [path]


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("name", "another"),
        ("training.lr", 0.1),
        ("training.lr", "not a number"),
        ("stop.iterations", 3),
        ("seeds", 3),
        ("env_runners.num_env_runners", 1),
        (LAYERS, [256, 256]),
    ],
)
def test_other_settings_and_a_default_that_is_spelt_out_do_not(admin, path, value):
    assert outdated_by(admin, spec("DQN"), {path: value}) == []


def test_a_random_search_is_not_outdated_by_its_own_draws(admin):
    drawn = {"env_config": {"max_episode_steps": {"randint": [10, 10**6]}}}
    data = spec(environment=drawn, top={"sweep": {"search": "random"}, "stop": {"iterations": 1}})
    assert outdated_by(admin, data, {}) == []
