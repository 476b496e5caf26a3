"""DreamerV3 is checked, trains, resumes, plays and learns."""

import io

import pytest
from gymnasium.spaces import Box, Discrete

from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.algorithms.learning import learnt
from tests.builders import trained_run
from tests.installation import preset
from tests.job.continuing import content_of, delivered, loaded
from tests.job.playing import ONE_EPISODE, assigned
from tests.job.recording import recorded
from tests.policies.test_uses import ask
from tests.settings_in_use.cases import SEVERAL
from tests.settings_in_use.observing import in_one_process
from tests.settings_in_use.test_training import fork_errors
from trainer.envs.agents import SINGLE_AGENT, Agent
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import FileRequest
from trainer.spec.paths import spec_from
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check, check_against_agents
from trainer.spec.validation.metrics import can_log

CAPACITY = "training.replay_buffer_config.capacity"
OTHER_VALUES = {
    **dict.fromkeys(("world_model_lr", "actor_lr", "critic_lr", "gamma", "gae_lambda"), 0.3),
    **{f"{part}_grad_clip_by_global_norm": 1e-6 for part in ("world_model", "actor", "critic")},
    "model_size": "micro",
    "training_ratio": 4,
    "batch_size_B": 3,
    "batch_length_T": 3,
    "horizon_H": 3,
    "entropy_scale": 3,
    "return_normalization_decay": 0,
    "symlog_obs": False,
}


def dreamer(*changes):
    values = {
        "algorithm": "DreamerV3",
        "environment.env": "CartPole-v1",
        "env_runners.rollout_fragment_length": 8,
        "reporting.min_sample_timesteps_per_iteration": 16,
        "training.model_size": "nano",
        "training.batch_size_B": 2,
        "training.batch_length_T": 4,
        "training.horizon_H": 2,
        "training.training_ratio": 1,
    }
    for change in changes:
        values |= change
    return spec_from(values)


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        (SEVERAL, "algorithm"),
        ({"training.model_size": "huge"}, "training.model_size"),
        ({"training.train_batch_size": 64}, "training.train_batch_size"),
        ({"training.train_actor": False}, "training.train_actor"),
        ({"reporting.report_dream_data": True}, "reporting.report_dream_data"),
        ({CAPACITY: 8}, CAPACITY),
        (
            {
                "environment.env": "external",
                "external.observation_space": {"type": "Discrete", "n": 2},
                "external.action_space": {"type": "Discrete", "n": 2},
            },
            "algorithm",
        ),
    ],
)
def test_what_rllib_would_fail_on_is_refused_at_its_field(changes, path):
    assert path in check(dreamer(changes)).problems.errors


@pytest.mark.parametrize(
    ("shape", "fits"), [((64, 64, 3), True), ((3, 64, 64), True), ((84, 84, 3), False)]
)
def test_images_must_have_its_one_shape(shape, fits):
    agent = Agent(SINGLE_AGENT, Box(0, 255, shape, "uint8"), Discrete(2))
    check_against_agents(check(dreamer()).spec, (agent,), None, problems := Problems())
    assert list(problems.errors) == ([] if fits else ["observations.flatten"])


def test_a_ratio_that_rllib_would_exceed_is_warned_of():
    assert check(dreamer()).problems.warnings == {}
    warnings = check(dreamer({"training.batch_size_B": 6})).problems.warnings
    assert "at least 3" in warnings["training.training_ratio"][0]


def test_it_trains_and_any_metric_that_it_logs_may_be_a_stop_condition(train):
    outcome, checked = train(dreamer()), check(dreamer())
    assert outcome.weights != outcome.first_weights
    assert [n for n in outcome.metrics if not can_log(n, checked.spec, checked.agents)] == []


@pytest.mark.full
def test_it_carries_on_from_its_checkpoint_at_its_size(train):
    first, then = train(dreamer()), train(dreamer(), dreamer())
    assert then.first_weights == first.weights != then.weights
    assert "training.model_size" in fork_errors(dreamer({"training.model_size": "S"}), dreamer())


@pytest.mark.full
def test_the_buffer_that_it_learns_from_is_saved_and_restored():
    def built(checkpoint=None):
        (actor := AlgorithmActor()).setup(assigned(check(dreamer()).valid_spec().to_data()))
        actor.build([], delivered(actor, checkpoint))
        return actor

    with in_one_process():
        (first := built()).train()
        then, wanted = built(content_of(first.save())), FileRequest(is_buffer=True)
        then.received[wanted] = io.BytesIO(content_of(first.save_buffer()))
        assert then.restore_buffer(wanted).endswith("with 16 env steps.")
        assert then.train()[-1].env_steps == 32
        assert then.algorithm.replay_buffer.get_num_timesteps() == 32


@pytest.mark.full
@pytest.mark.parametrize("env", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_its_checkpoint_plays(train, env):
    data = dreamer({"environment.env": env, "environment.env_config": {"max_episode_steps": 7}})
    event, _ = recorded(check(data).valid_spec().to_data(), train(data).checkpoint, explore=False)
    assert event.episodes == 2


def test_export_and_serving_are_refused_with_the_reason(api, signed_in, two_cpus):
    run = trained_run([1], dreamer())
    for use in ("exports", "servers"):
        assert "neither served nor exported" in ask(api, run, use)["errors"]["module"][0]
    page = signed_in.get(latest_checkpoint_of(run).get_absolute_url()).text
    assert page.count("neither served nor exported") == 2


@pytest.mark.full
@pytest.mark.parametrize("name", OTHER_VALUES)
def test_each_of_its_own_settings_changes_a_run(train, name):
    assert train(dreamer({f"training.{name}": OTHER_VALUES[name]})) != train(dreamer())


@pytest.mark.full
def test_its_preset_learns():
    """Random actions return about 22."""
    spec = check(preset("dreamerv3-cartpole", seed=0)).valid_spec().to_data()
    with in_one_process():
        found, checkpoint = learnt(spec)
    assert found["return_mean"] >= 80
    player = loaded(assigned(spec, kind="evaluate", options=ONE_EPISODE), checkpoint)
    returns = [player.evaluate(seed, explore=False).episode.total_return for seed in range(10)]
    assert sum(returns) / len(returns) > 50
