"""What a plan says of a spec's settings, given its environment's random play."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

from rlweb.checks import services as checks
from rlweb.experiments.presets import presets
from rlweb.ingest import services as ingest
from rlweb.packages import services as packages
from rlweb.packages.archives import read_zip
from rlweb.runs.selectors import planning
from rlweb.sweeps import services as sweeps
from tests import source_runs
from tests.builders import RELAY, RELAY_RULES, default_project, spec, started
from tests.files import zipped
from trainer.envs import registry
from trainer.envs.adapters import for_rllib
from trainer.envs.agents import agents_in
from trainer.envs.checks.figures import RecordedPlay
from trainer.envs.checks.games import playable
from trainer.report import calls, events
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.paths import changed
from trainer.spec.validation import random_play

pytestmark = pytest.mark.usefixtures("two_cpus")

CLIP, NORMALIZE, GAMMA = "training.vf_clip_param", "observations.normalize", "training.gamma"


def problems_of(data):
    problems = planning.plan(data, project=default_project()).checked.problems
    assert problems.errors == {}
    return problems


def warned(data):
    return set(problems_of(data).warnings) & {CLIP, NORMALIZE, GAMMA}


class Steady(gymnasium.Env):
    """It pays the rewards in turn, and always shows the same."""

    observation_space = Dict(room=Discrete(1000), gauges=Box(-np.inf, np.inf, (2,)))
    action_space = Discrete(2)

    def __init__(self, rewards, size=1.0):
        self.rewards = rewards
        self.shown = {"room": 999, "gauges": np.array([size / 2, -size], np.float32)}

    def reset(self, *, seed=None, options=None):
        self.left = list(self.rewards)
        return self.shown, {}

    def step(self, action):
        reward = self.left.pop(0)
        return self.shown, reward, not self.left, False, {}


def played(env, steps=1000):
    """Returns the agents and the figures, as a job reports them."""
    random_play = RecordedPlay(env, agents_in(env))
    random_play.play(steps, 60)
    figures = [one.model_dump() for one in random_play.figures()]
    return [agent.to_data() for agent in random_play.agents], figures


@pytest.fixture
def own(admin):
    """Checks a spec on a package's environment that plays as the given one, and returns it."""
    source = b"class Env: pass\nclass Mine: pass"
    packages.bring(admin, "mine", read_zip(zipped({"world.py": source})))
    data = spec(env="code:world.Env", top={"code": {"package": "mine"}})

    def checked(env):
        agents, figures = played(env)
        counts = {"steps": 1000, "episodes": 1, "steps_per_second": 1}
        happened = [
            events.AgentsSeen(agents=agents),
            events.Played(**counts, frame="", text="", warnings=[], figures=figures),
        ]
        job = started(checks.start(admin, data).job)
        ingest.store_batch(job, calls.Batch(first=1, events=happened))
        return data

    assert warned(data) == set()
    return checked


def test_rllibs_clip_is_too_low_for_cartpole_and_the_fix_ends_the_warning(api):
    plan = api.post("/api/v1/plan", spec(), content_type="application/json").json()
    assert list(plan["warnings"]) == [CLIP]
    assert "beyond ±3.16" in plan["warnings"][CLIP][0]
    assert (fix := problems_of(spec()).fixes[CLIP]) == {CLIP: 10_000}
    assert warned(changed(spec(), fix)) == set()


def test_the_figures_are_those_of_the_lambda_returns(own):
    data = changed(own(Steady([0, 0, 0, 0, 40])), {GAMMA: 0.625, "training.lambda_": 0.8})
    # The targets are 2.5, 5, 10, 20 and 40.
    message = problems_of(data).warnings[CLIP][0]
    assert message.startswith(
        "In 1,000 random steps, 80% of the value targets were beyond ±3.16, and their median size "
        "was 10."
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"environment.clip_rewards": True},
        {"rewards.scale": 0.001},
        {"training.use_critic": False},
        {"training.vf_loss_coeff": 0},
        {"code.learner": "world.Mine"},
        {"code.learner_connectors": ["world.Mine"]},
        {"algorithm": "APPO"},
    ],
)
def test_nothing_is_said_of_a_clip_that_may_not_bite(own, changes):
    data = own(Steady([0, 500]))
    assert (warned(data), warned(changed(data, changes))) == ({CLIP}, set())


def test_only_trained_modules_count_and_each_by_its_own_clip():
    data = spec(env=RELAY, top={"mapping": RELAY_RULES}, training={"vf_clip_param": 400})
    assert "by pacer" in problems_of(data).warnings[CLIP][0]
    assert warned(changed(data, {"multi_agent.policies_to_train": ["sprinter"]})) == set()
    own_clip = {"steady": {"vf_clip_param": 1e6}}
    overridden = changed(data, {"rl_module.algorithm_config_overrides_per_module": own_clip})
    assert warned(overridden) == set()


@pytest.mark.parametrize(("size", "words"), [(2500, "size of 2,500"), (0.001, "only 0.001")])
def test_unscaled_observations_are_named_unless_something_may_scale_them(own, size, words):
    data = own(Steady([0, 1], size))
    (message,) = problems_of(data).warnings[NORMALIZE]
    assert "observation['gauges'][1]" in message
    assert words in message
    others = [{"code.module": "world.Mine"}, {"code.connectors": ["world.Mine"]}]
    for changes in (problems_of(data).fixes[NORMALIZE], *others):
        assert warned(changed(data, changes)) == set()


@pytest.mark.parametrize(
    ("rewards", "gamma", "is_warned"),
    [
        ([0] * 199 + [1], 0.95, True),
        ([0] * 199 + [1], 0.99, False),
        (np.linspace(0, 0.1, 200), 0.9, False),
        (np.linspace(0, 0.1, 200), 0.5, True),
        ([0] * 199 + [1], 0, False),
        ([0] * 2000, 0.9, False),
    ],
)
def test_a_short_horizon_matters_sooner_where_rewards_are_rare(own, rewards, gamma, is_warned):
    data = changed(own(Steady(rewards)), {GAMMA: gamma})
    assert warned(data) == ({GAMMA} if is_warned else set())
    if is_warned:
        assert "lasted 200 steps" in problems_of(data).warnings[GAMMA][0]
        assert problems_of(data).fixes[GAMMA] == {GAMMA: 0.99}


def test_a_source_is_warned_of_once_it_has_been_read(admin):
    source_runs.bring()
    agents, figures = played(Steady([0, 500], 300))
    read = events.SourceRead(
        **source_runs.described(source_runs.config()), agents=agents, figures=figures
    )
    checks.start(admin, source_runs.FUNCTION)
    source_runs.end_reading(ending=[read, events.Ended(state="finished")])
    warnings = problems_of(source_runs.FUNCTION).warnings
    assert set(warnings) == {CLIP, "source"}
    assert "MeanStdFilter" in warnings["source"][0]


@pytest.mark.parametrize(
    ("training", "left_to_tune", "expected"),
    [
        ({"vf_clip_param": np.inf}, [], set()),
        ({"gamma": 7}, [], set()),
        ({}, [CLIP], set()),
        ({"gamma": 1}, [], {CLIP}),
    ],
)
def test_a_sources_unusual_values_are_planned(admin, training, left_to_tune, expected):
    source_runs.bring()
    agents, figures = played(Steady([0, 500]))
    found = source_runs.described(source_runs.config(**training))
    found["built"]["search_spaces"] = left_to_tune
    checks.start(admin, source_runs.FUNCTION)
    read = events.SourceRead(**found, agents=agents, figures=figures)
    source_runs.end_reading(ending=[read, events.Ended(state="finished")])
    plan = planning.plan(source_runs.FUNCTION, project=default_project())
    assert set(plan.checked.problems.warnings) & {CLIP, GAMMA} == expected


def test_a_reading_is_told_that_the_spec_wants_no_random_play(admin):
    source_runs.bring()
    check = checks.start(admin, source_runs.FUNCTION | {"diagnosis": {"random_baseline": False}})
    assert check.job.spec["diagnosis"] == {"random_baseline": False}


def test_a_sweep_plays_a_few_of_its_environments_and_its_later_runs_play_none(admin, monkeypatch):
    asked = []
    monkeypatch.setattr(random_play, "play", lambda *env: asked.append(env[1]["g"]) or ())
    data = spec(
        env="Pendulum-v1", environment={"env_config": {"g": {"grid_search": [1, 2, 3, 4, 5]}}}
    )
    sweep, _ = sweeps.launch(admin, data)
    assert (sweep.configurations.count(), asked) == (5, [1, 2, 3])


@pytest.mark.parametrize("name", [name for name, one in presets().items() if not one.missing_extra])
def test_no_preset_is_warned_of(name):
    plan = planning.plan(presets()[name].data, project=default_project())
    assert not {CLIP, NORMALIZE, GAMMA} & set(plan.checked.problems.warnings)


def episodes_of(name, adapt):
    env = registry.make(name, {})
    play = RecordedPlay(adapt(env), agents_in(env), strict=False)
    play.play(100, 60)
    return [one.ended for one in play.figures()]


def test_a_game_is_played_alike_with_and_without_rllib():
    assert episodes_of(RELAY, playable) == episodes_of(RELAY, for_rllib) != []


@pytest.mark.parametrize("adapt", [playable, for_rllib])
def test_with_turns_the_loser_is_paid_at_its_own_last_step(adapt):
    games = list(zip(*episodes_of("pettingzoo:classic/tictactoe-v3", adapt), strict=True))
    assert {(first[-1], second[-1]) for first, second in games} >= {(1, -1), (-1, 1)}
    assert all(len(first) - len(second) == (first[-1] >= 0) for first, second in games)


def test_a_new_ppo_draft_has_a_high_clip_and_a_spec_without_one_has_rllibs(signed_in):
    assert "vf_clip_param: 1000000" in signed_in.get("/runs/new/edit?tab=yaml").text
    assert algorithm_config(planning.plan(spec()).checked.spec).vf_clip_param == 10
