"""Findings on runs that are no plain spec's: scripts, forks, games, and runs that were changed."""

import math

import numpy as np
import pytest

from rlweb.alerts import selectors, services
from rlweb.alerts.diagnosis import diagnose
from rlweb.alerts.history import History
from rlweb.runs.models import Run
from tests.alerts.runs import FLAT, RISING, SOUND, launched, logging
from tests.alerts.test_learning import ALIKE, FALLING, JSON, LEARNER, diagnosis, kinds
from tests.builders import RELAY, RELAY_RULES, checkpoint, iteration, report, spec
from tests.scripts.builders import run_of, running_script
from trainer.report import events
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.fields.catalog import PER_MODULE
from trainer.spec.model import Spec

pytestmark = pytest.mark.usefixtures("two_cpus")
OWN = PER_MODULE.partition(".")[2]
SETTINGS = {"training.gamma": 0.99, "training.vf_clip_param": 10, "training.lr": 0.001}
AT_ONCE = [20, 200, *[500] * 98]
CERTAIN = {"entropy_share": 0.001, "dormant_share": 0.95}
GAME = Spec(spec(env=RELAY, top={"mapping": RELAY_RULES}))


def found(returns, logged=None, given=None, settings=None, measured=SOUND, **more):
    """Returns the outcomes by kind, of a run with no random baseline and 100 episodes a point."""
    count = len(returns)
    statistics = {name: more.pop(name) for name in list(more) if name in SOUND}
    metrics = {f"diagnostics/main/{name}": x for name, x in (measured | statistics).items()}
    metrics |= {"return_mean": returns, "length_mean": 100} | (logged or {})
    numbers = np.arange(1, count + 1)
    metrics |= {"env_steps": 10_000 * numbers, "wall_time": numbers}
    series = {
        name: (numbers, np.broadcast_to(x, count).astype(float)) for name, x in metrics.items()
    }
    history = History(given or Spec(spec()), SETTINGS | (settings or {}), series, **more)
    return {check.kind.name: check.outcome for check, _ in diagnose(history).findings}


def with_code(path):
    built = BuiltConfig(algorithm="PPO", class_name="PPO", values={}, code={path: "mine.Own"})
    return Spec({"algorithm": "PPO", "source": {"function": "mine.build"}}, built=built)


def test_a_run_with_no_baseline_that_has_learnt_at_once_is_not_poor():
    assert found(AT_ONCE, kl=[5, *[0.001] * 99], **CERTAIN) == {}
    assert "entropy-collapsed" in found([20] * 100, **CERTAIN)


@pytest.mark.parametrize(("win_rate", "is_poor"), [(1, False), (0.1, True)])
def test_a_flat_win_rate_is_poor_only_if_it_is_low(win_rate, is_poor):
    logged = {"matchups/win_rate": win_rate}
    assert bool(found([0] * 50, logged, GAME, is_zero_sum=True, **CERTAIN)) == is_poor


def test_one_module_on_both_sides_of_a_game_is_not_poor():
    assert found([0] * 50, given=GAME, **CERTAIN) == {}


@pytest.mark.parametrize("has_own_loop", [False, True])
def test_a_script_may_be_making_its_opponent_stronger(has_own_loop):
    own = [0, *[0.9] * 19, *[0] * 30]
    logged = {"module_return_mean/main": own, "module_return_mean/opponent": np.negative(own)}
    assert ("collapsed" in found([0] * 50, logged, GAME, has_own_loop=has_own_loop)) != has_own_loop


def test_noise_about_zero_is_no_collapse_and_a_fall_among_noise_is():
    for seed in range(20):
        noise = np.random.default_rng(seed).normal(size=40)
        assert "collapsed" not in found(noise)
        assert "collapsed" in found(noise + np.repeat([0, 40, 40, 0], 10))


@pytest.mark.parametrize(("damage", "is_found"), [({}, False), ({"entropy_share": 0}, True)])
def test_among_rivals_one_large_update_counts_only_while_its_damage_shows(damage, is_found):
    logged = {"module_return_mean/main": RISING, "module_return_mean/rival": FLAT}
    logged["diagnostics/rival/kl"] = 0.01
    assert bool(found(FLAT, logged, GAME, kl=[5, *[0.01] * 29], **damage)) == is_found


def test_a_fork_that_always_gets_the_best_return_does_not_lack_a_reward(api):
    alike = dict.fromkeys(ALIKE, 500)
    parent = report(logging(launched()), *checkpoint())
    fork = api.post(f"/api/v1/runs/{parent.pk}/fork", {}, **JSON).json()["id"]
    fork = Run.objects.get(pk=fork)
    fork.jobs.update(state="running")
    assert kinds(api, logging(fork, [500] * 30, alike, reward_min=1)) == []


def test_a_script_that_has_restored_a_checkpoint_is_judged_as_a_fork_is(api, admin):
    metrics = {f"diagnostics/main/{name}": x for name, x in (SOUND | CERTAIN).items()}
    metrics |= {"return_mean": 500, "length_mean": 10}
    run = run_of(running_script(admin), *(iteration(n, metrics) for n in range(1001, 1031)))
    assert "entropy-collapsed" not in kinds(api, run)
    assert not selectors.history_of(run).has_had_fair_budget


def test_a_critic_that_got_over_its_clip_may_later_have_nothing_to_explain():
    clipped = [*[0.9] * 10, *[0] * 20]
    recovered = [*[0] * 10, *[0.9] * 10, *[0] * 10]
    assert found(RISING, value_clipped_share=clipped, explained_variance=recovered) == {}
    assert "value-clipped" in found(RISING, value_clipped_share=clipped, explained_variance=0.1)


def test_a_value_loss_that_is_not_ppos_is_not_said_to_be_clipped():
    own, ppos = with_code("learners.learner_class"), {"learners/main/vf_loss_unclipped": 900}
    assert found(RISING, given=own, value_clipped_share=0.9) == {}
    assert "value-clipped" in found(RISING, ppos, own, value_clipped_share=0.9)
    untrained = {"training.vf_loss_coeff": 0}
    outcomes = found(RISING, ppos, settings=untrained, value_clipped_share=1, explained_variance=0)
    assert list(outcomes) == ["critic-not-learning"]


@pytest.mark.parametrize(
    ("training", "told", "change"),
    [
        ({}, {"value_clipped_share": 0.9, "explained_variance": 0.1}, {"vf_clip_param": 1e6}),
        ({"lr": 1e-7}, {"relative_step": 1e-6}, {"lr": 0.001}),
        ({"lr": 0.01}, {"kl": 0.5}, {"lr": 0.001}),
    ],
)
def test_a_live_change_is_not_blamed_for_what_came_before_it(api, training, told, change):
    run = logging(launched(spec(training=training)), FLAT[:10], **told)
    assert kinds(api, run)
    api.patch(f"/api/v1/runs/{run.pk}", {"config": {"training": change}}, **JSON)
    report(run, events.Changed(change=run.changes.get().pk, iteration=11, env_steps=1000))
    assert kinds(api, run) == []
    assert kinds(api, logging(run, FLAT[:6], **told))


def test_an_infinite_mask_that_the_network_takes_out_is_no_fault():
    assert found(RISING, observation_max=math.inf) == {}


def test_a_rare_reward_that_no_sample_had_is_seen_in_the_returns():
    ends = {"env_runners/episode_return_min": 0, "env_runners/episode_return_max": 1}
    scaled = Spec(spec("DQN", top={"rewards": {"scale": 1000}}))
    assert found(RISING, ends | {"learners/main/qf_mean": 600}, scaled, reward_max=0) == {}
    assert found([0.01] * 30, ends, reward_max=1e-4) == {}
    assert "reward-scale" in found([0.01] * 30, reward_max=1e-4)


@pytest.mark.parametrize(
    ("given", "is_found"),
    [
        (Spec(spec()), True),
        (Spec(spec("BC")), False),
        (GAME, False),
        (with_code("learners.learner_connector"), False),
    ],
    ids=["plain", "no critic", "a sum over agents", "a connector that may scale them"],
)
def test_large_returns_alone_show_large_values_only_in_a_plain_run(given, is_found):
    logged = {"learners/main/total_loss": 1}
    assert bool(found(1000 * np.array(RISING), logged, given, measured={})) == is_found


def test_an_update_that_may_have_many_gradient_steps_may_move_further():
    steps = {"relative_step": [0.3, 0.1, 0.05]}
    assert "update-too-large" in found(FLAT[:3], given=Spec(spec("APPO")), **steps)
    assert found(FLAT[:3], None, Spec(spec("APPO")), {"training.num_epochs": 6}, **steps) == {}
    assert found(FLAT[:3], given=Spec(spec("Custom")), **steps) == {}


def test_one_old_batch_is_not_staleness():
    lags = {"diagnostics/main/policy_lag": [*[2] * 29, 50_000]}
    assert found(RISING, lags, Spec(spec("APPO"))) == {}


def test_a_fix_is_not_offered_where_it_would_break_the_network_or_not_reach_it():
    own = Spec(spec(top={"code": {"package": "mine", "module": "nets.Net"}}))
    (outcome,) = found(RISING, given=own, observation_max=900, input_max=900).values()
    assert outcome.fix is None
    settings = {"rl_module.model_config.fcnet_use_layernorm": False}
    (outcome,) = found(
        RISING, None, None, settings, dormant_share=1, has_convolutions=True
    ).values()
    assert list(outcome.fix.changes) == ["training.lr"]


def test_a_fix_reaches_every_module_that_shows_the_sign(api):
    own = {OWN: {"sprinter": {"lr": 0.3}, "steady": {"lr": 0.2}}}
    run = launched(spec(env=RELAY, top={"mapping": RELAY_RULES}, rl_module=own))
    (finding,) = diagnosis(api, logging(run, modules=own[OWN], kl=0.9))["findings"]
    fixed = api.post(f"/api/v1/runs/{run.pk}/fork", finding["fix"], **JSON).json()["spec"]
    assert fixed["config"]["rl_module"][OWN] == {name: {"lr": 0.001} for name in own[OWN]}


def test_a_checkpoint_from_after_a_collapse_is_not_gone_on_from(api):
    run = report(logging(launched(), FALLING[:25]), *checkpoint())
    report(logging(run, [24] * 5), *checkpoint())
    assert diagnosis(api, run)["findings"][0]["fix"]["weights"] == "fresh"


def test_the_fix_of_a_scripts_run_has_a_budget_or_says_that_it_has_none(api, admin, signed_in):
    values = {"environment.env": "corridor", "training.lr": 1e-7}
    run = run_of(running_script(admin), values=values)
    report(logging(run, FLAT, relative_step=1e-6), *checkpoint())
    assert "until it is stopped" in signed_in.get(f"/runs/{run.pk}/diagnosis").text
    report(run, events.Ended(state="finished"))
    assert "until it is stopped" not in signed_in.get(f"/runs/{run.pk}/diagnosis").text
    fix = diagnosis(api, run)["findings"][0]["fix"]
    fork = api.post(f"/api/v1/runs/{run.pk}/fork", fix, **JSON).json()
    assert fork["spec"]["stop"] == {"env_steps": 6000}


def test_a_stored_run_with_an_override_that_is_now_refused_can_start_afresh(api):
    run = launched(spec(env=RELAY, top={"mapping": RELAY_RULES}))
    run.spec["config"]["rl_module"] = {OWN: {"steady": {"num_epochs": 3}}}
    run.save(update_fields=["spec"])
    assert api.post(f"/api/v1/runs/{run.pk}/fork", {"weights": "fresh"}, **JSON).status_code == 201


def test_what_a_script_logs_or_sets_is_not_taken_for_rlwebs_own(api, admin):
    run = run_of(running_script(admin), values={PER_MODULE: {"default_policy": "PPOConfig"}})
    logging(run, logged={"diagnostics/env/speed": 1, f"{LEARNER}/total_loss": 1}, kl=0.9)
    (finding,) = diagnosis(api, run)["findings"]
    assert (finding["kind"], finding["modules"]) == ("update-too-large", [])


def test_a_run_that_cannot_be_reviewed_does_not_hold_up_the_others():
    other, broken = (logging(launched(), kl=0.9) for _ in range(2))
    broken.jobs.update(layers={"default_policy": "odd"})
    services.review_live()
    assert Run.objects.get(pk=other.pk).alerts


def test_without_a_baseline_a_few_points_do_not_tell_a_collapse_from_noise():
    assert "collapsed" not in found([9, 9, 22, 21, *[10] * 7], logged={"length_mean": 150})
