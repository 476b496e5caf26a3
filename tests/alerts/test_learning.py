"""The findings about learning, from the metrics that a job reports to the reply over REST."""

import json
import math
import subprocess
import sys

import pytest

from rlweb.alerts import services
from rlweb.alerts.kinds import KINDS
from rlweb.alerts.models import Delivery, Webhook
from rlweb.imports import finding
from rlweb.imports import services as imports
from rlweb.runs.models import Run
from tests.alerts.runs import FLAT, RISING, launched, logging
from tests.builders import RELAY, RELAY_RULES, checkpoint, iteration, report, spec, strict_json
from tests.installation import ROOT
from trainer.report import events
from trainer.spec.paths import values_of

pytestmark = pytest.mark.usefixtures("two_cpus")
JSON = {"content_type": "application/json"}
LEARNER = "learners/default_policy"
LAG = f"{LEARNER}/diff_num_grad_updates_vs_sampler_policy"
ALIKE = {"env_runners/episode_return_min": 22, "env_runners/episode_return_max": 22}
WITHOUT_TARGETS = {"value_target_min": None, "value_target_max": None, "explained_variance": None}
FALLING = [*RISING[:20], *[25] * 10]


def diagnosis(api, run):
    return strict_json(api.get(f"/api/v1/runs/{run.pk}/diagnosis").content)


def kinds(api, run):
    return [finding["kind"] for finding in diagnosis(api, run)["findings"]]


def test_a_kind_explains_only_kinds_that_come_after_it():
    for index, kind in enumerate(KINDS):
        assert set(kind.explains.split()) <= {later.name for later in KINDS[index + 1 :]}


def test_a_sound_run_says_what_was_looked_at(api, signed_in):
    run = logging(launched())
    found = diagnosis(api, run)
    assert found["findings"] == []
    checked = {check["kind"]: check for check in found["checked"]}
    assert checked["update-too-large"]["evidence"] == {
        "metric": "diagnostics/default_policy/kl",
        "value": 0.01,
        "iteration": 30,
        "sound_min": 0,
        "sound_max": 0.2,
    }
    assert {"q-diverging", "stale-samples"} <= set(found["unchecked"])
    assert sorted([*checked, *found["unchecked"]]) == sorted(kind.name for kind in KINDS)
    assert "Nothing was found so far." in signed_in.get(f"/runs/{run.pk}/diagnosis").text


@pytest.mark.parametrize(
    ("kind", "data", "told", "words", "fix"),
    [
        (
            "value-clipped",
            spec(),
            {"value_clipped_share": 0.9},
            "90% of the steps. With vf_clip_param 10, an error above 3.16",
            {"training.vf_clip_param": 10_000},
        ),
        (
            "update-too-large",
            spec(training={"lr": 0.3}),
            {"kl": 0.9},
            "a KL of 0.9",
            {"training.lr": 0.001, "training.num_epochs": 10},
        ),
        (
            "update-too-large",
            spec("SAC", "Pendulum-v1", training={"actor_lr": 0.3, "critic_lr": 0.3}),
            {"returns": FLAT, "relative_step": [2.5, *[0.001] * 29]},
            "iteration 1 changed the weights by 250%",
            {"training.actor_lr": 0.001, "training.critic_lr": 0.001},
        ),
        (
            "update-too-small",
            spec(training={"lr": 1e-7}),
            {"returns": FLAT, "relative_step": 1e-6},
            "by more than 1.0e-06",
            {"training.lr": 0.0003},
        ),
        (
            "entropy-collapsed",
            spec(),
            {"returns": FLAT, "entropy_share": 0.001},
            "0.1% of its maximum",
            {"training.entropy_coeff": 0.02},
        ),
        (
            "critic-not-learning",
            spec(training={"vf_loss_coeff": 0}),
            {"explained_variance": -0.01},
            "-0.01 at best",
            {"training.vf_loss_coeff": 0.5},
        ),
        (
            "observation-scale",
            spec(),
            {"observation_max": 3000, "input_max": 3000},
            "Observations reach 3,000",
            {"observations.normalize": True},
        ),
        (
            "observation-scale",
            spec(),
            dict.fromkeys(("observation_max", "input_max"), math.nan),
            "held NaN",
            None,
        ),
        (
            "reward-scale",
            spec(),
            {"reward_max": 1000, "value_target_max": 40_000},
            "values of about 40,000",
            {"rewards.scale": 0.001, "training.vf_clip_param": 100_000},
        ),
        (
            "no-reward",
            spec(),
            {"returns": FLAT, "reward_min": 1, "logged": ALIKE},
            "had a return of 22, and every measured reward was 1",
            None,
        ),
        (
            "q-diverging",
            spec("DQN", training={"target_network_update_freq": 1, "lr": 0.006}),
            {"logged": {f"{LEARNER}/qf_mean": 900}, **WITHOUT_TARGETS},
            "is 900. With these rewards and this gamma, no true value is beyond ±100",
            {"training.lr": 0.001, "training.target_network_update_freq": 1000},
        ),
        (
            "dead-units",
            spec(),
            {"returns": FLAT, "dormant_share": 0.97},
            "97% of the units",
            {"rl_module.model_config.fcnet_use_layernorm": True},
        ),
        (
            "actions-saturated",
            spec(env="Pendulum-v1", training={"entropy_coeff": 1}),
            {"returns": FLAT, "at_bounds_share": 0.95, "entropy_share": 1},
            "95% of the actions",
            {"training.entropy_coeff": 0},
        ),
        (
            "stale-samples",
            spec("APPO", learners={"num_learners": 0}, training={"broadcast_interval": 300}),
            {"logged": {LAG: 150}},
            "150 updates old",
            {"training.broadcast_interval": 1},
        ),
        ("no-better-than-random", spec(), {"returns": FLAT}, "Random play gets 22", None),
        (
            "collapsed",
            spec(training={"lr": 0.003}),
            {"returns": FALLING},
            "reached 210 at iteration 20, has fallen to 25",
            {"training.lr": 0.001},
        ),
    ],
)
def test_each_sign_comes_first_with_a_fix_that_the_fork_route_takes(
    api, signed_in, kind, data, told, words, fix
):
    run = logging(launched(data), **told)
    first = diagnosis(api, run)["findings"][0]
    assert (first["kind"], first["caused_by"]) == (kind, None)
    assert words in first["text"]
    assert f'id="plot-{kind}"' in signed_in.get(f"/runs/{run.pk}/diagnosis").text
    if fix is None:
        assert first["fix"] is None
        return
    reply = api.post(f"/api/v1/runs/{run.pk}/fork", first["fix"], **JSON).json()
    assert (reply["cloned_from"], reply["forked_from"]) == (run.pk, None)
    before, after = values_of(run.spec), values_of(reply["spec"])
    changed = {path: value for path, value in after.items() if before.get(path) != value}
    assert changed == fix | {"name": f"pole, with a fix for {kind}"}


@pytest.mark.parametrize(
    "told",
    [
        {"entropy_share": 0.001, "dormant_share": 0.95, "at_bounds_share": 1},
        {"kl": [0.01, 5, *[0.01] * 28]},
        {"relative_step": [*[0.01] * 10, *[0] * 20]},
        {"explained_variance": [*[0] * 6, *[0.85] * 8, *[0] * 16]},
        {"observation_max": 255, "input_max": 1},
        {"value_target_max": 40_000},
        {"returns": [*RISING[:26], 25, 25, 25, 25]},
        {"returns": FLAT[:15], "explained_variance": 0},
        {"explained_variance": 0},
        {"value_clipped_share": [*[0.9] * 10, *[0] * 20]},
    ],
    ids=[
        "a certain policy that has learnt",
        "one large update that did no harm",
        "a rate that was annealed to 0",
        "a critic that starts late and ends with nothing to explain",
        "pixels that the network scales itself",
        "large targets from small rewards",
        "a dip",
        "before a fair budget",
        "a return that rises without the critic",
        "a critic that has got over its clip",
    ],
)
def test_no_false_alarm(api, told):
    assert kinds(api, logging(launched(), **told)) == []


def test_a_rate_that_is_still_warming_up_is_not_too_small(api):
    data = spec(top={"stop": {}}, training={"lr": [[0, 1e-9], [100_000, 0.001]]})
    assert kinds(api, logging(launched(data), FLAT, relative_step=1e-6)) == []


def test_rivals_are_not_judged_by_the_sum_of_their_returns(api):
    returns = {"module_return_mean/steady": RISING, "module_return_mean/sprinter": RISING[::-1]}
    run = launched(spec(env=RELAY, top={"mapping": RELAY_RULES}))
    assert kinds(api, logging(run, FLAT, returns, ("steady", "sprinter"))) == []


def test_a_finding_names_its_modules_and_its_fix_reaches_a_modules_own_setting(api):
    own = {"algorithm_config_overrides_per_module": {"sprinter": {"lr": 0.3}}}
    run = launched(spec(env=RELAY, top={"mapping": RELAY_RULES}, rl_module=own))
    logging(run, logged={"diagnostics/sprinter/kl": 0.9}, modules=("steady", "sprinter"))
    (finding,) = diagnosis(api, run)["findings"]
    assert finding["modules"] == ["sprinter"]
    assert finding["text"].startswith("Module sprinter: Each update")
    fixed = api.post(f"/api/v1/runs/{run.pk}/fork", finding["fix"], **JSON).json()["spec"]
    assert fixed["config"]["rl_module"] == {next(iter(own)): {"sprinter": {"lr": 0.001}}}


def spoilt():
    ruin = {"kl": [40, *[0] * 29], "entropy_share": 0, "dormant_share": 1}
    return logging(launched(spec(training={"lr": 0.3})), FLAT, **ruin)


def test_consequences_follow_their_cause_and_only_that_is_told(api, signed_in):
    Webhook.objects.create(name="chat", url="http://127.0.0.1:9/")
    run = spoilt()
    services.review_live()
    causes = {f["kind"]: f["caused_by"] for f in diagnosis(api, run)["findings"]}
    following = ("dead-units", "entropy-collapsed", "no-better-than-random")
    assert causes == {"update-too-large": None} | dict.fromkeys(following, "update-too-large")
    alerts = api.get(f"/api/v1/runs/{run.pk}").json()["alerts"]
    assert {alert["kind"]: alert["caused_by"] for alert in alerts} == causes
    assert json.loads(Delivery.objects.get().body)["kind"] == "update-too-large"
    assert signed_in.get(run.get_absolute_url()).text.count('id="alert-') == 1
    assert f'aria-label="Run {run.pk} has findings"' in signed_in.get("/").text


def test_a_collapse_is_forked_from_the_best_checkpoint(api):
    run = report(logging(launched(), FALLING[:20]), *checkpoint())
    best = run.job.checkpoints.get()
    report(logging(run, FALLING[20:]), *checkpoint())
    (finding,) = diagnosis(api, run)["findings"]
    fork = api.post(f"/api/v1/runs/{run.pk}/fork", finding["fix"], **JSON).json()
    assert fork["forked_from"]["id"] == best.pk


def test_a_resumed_run_is_judged_from_its_very_start(api):
    run = report(logging(launched(), FALLING[:20]), *checkpoint(), events.Ended(state="stopped"))
    assert api.post(f"/api/v1/runs/{run.pk}/resume", {}, **JSON).status_code == 200
    run = Run.objects.get(pk=run.pk)
    run.jobs.filter(state="queued").update(state="running")
    assert kinds(api, logging(run, FALLING[20:])) == ["collapsed"]


def test_fresh_weights_and_a_checkpoint_exclude_each_other(api):
    run = report(logging(launched()), *checkpoint())
    for body in (
        {"weights": "old"},
        {"weights": "fresh", "checkpoint": run.job.checkpoints.get().pk},
    ):
        assert "weights" in api.post(f"/api/v1/runs/{run.pk}/fork", body, **JSON).json()["errors"]


def test_a_fix_that_cannot_be_launched_says_why(signed_in):
    run = spoilt()
    fix = json.dumps({"weights": "fresh", "config": {"training": {"lr": -1}}})
    page = signed_in.post(f"/runs/{run.pk}/fix", {"fix": fix}, follow=True).text
    assert "Not launched. " in page
    assert signed_in.post(f"/runs/{run.pk}/fix", {"fix": "[1"}).status_code == 400
    assert signed_in.get(f"/runs/new/edit?run={run.pk}&changes=3").status_code == 400


def test_a_clone_outlives_its_parent(api, signed_in):
    parent = report(spoilt(), events.Ended(state="stopped"))
    clone = api.post(f"/api/v1/runs/{parent.pk}/fork", {"weights": "fresh"}, **JSON).json()["id"]
    assert "A clone of" in signed_in.get(f"/runs/{clone}").text
    assert api.delete(f"/api/v1/runs/{parent.pk}").status_code == 204
    assert "A clone of" not in signed_in.get(f"/runs/{clone}").text
    assert "A clone of" not in signed_in.get(f"/runs/{clone}/diagnosis").text


def test_any_numbers_at_all_give_a_diagnosis(api, signed_in):
    odd = [math.nan, math.inf, -math.inf, 0, -1e308, 1e308] * 5
    for offset in range(6):
        values = odd[offset:] + odd[:offset]
        for data in (spec(), spec("SAC", "Pendulum-v1")):
            everything = dict.fromkeys(("kl", "relative_step", "value_clipped_share"), values)
            everything |= dict.fromkeys(("reward_max", "value_target_max", "dormant_share"), values)
            logged = dict.fromkeys((f"{LEARNER}/qf_mean", "length_mean"), values)
            run = logging(launched(data), values, logged, **everything)
            assert "findings" in diagnosis(api, run)
            assert signed_in.get(f"/runs/{run.pk}/diagnosis").status_code == 200


def test_an_imported_run_gets_the_findings_that_rllibs_own_metrics_allow(api, admin, tmp_path):
    folder = tmp_path / "PPO_CartPole-v1_1"
    folder.mkdir()
    (folder / "params.json").write_text(json.dumps({"env": "CartPole-v1", "vf_clip_param": 10.0}))
    stats = {"vf_loss": 9.9, "kl": 0.01, "entropy": 0.6, "vf_explained_var": 0.3}
    rows = (
        {"training_iteration": n, "timesteps_total": 4000 * n, "episode_reward_mean": 20 * n}
        | {"info": {"learner": {"default_policy": {"learner_stats": stats}}}}
        for n in range(1, 9)
    )
    (folder / "result.json").write_text("\n".join(map(json.dumps, rows)))
    (outcome,) = imports.import_trials(admin, finding.find(tmp_path))
    services.review_ended()
    run = Run.objects.get(pk=outcome.run)
    assert [alert["kind"] for alert in run.alerts] == ["value-clipped"]
    assert diagnosis(api, run)["findings"][0]["fix"] is None


def test_other_peoples_trials_can_all_be_diagnosed(api, admin, samples):
    runs = imports.summary_of(list(imports.import_trials(admin, finding.find(samples))))["runs"]
    assert runs
    for run in Run.objects.filter(pk__in=runs):
        assert diagnosis(api, run)["checked"]


def test_a_run_with_no_iteration_has_nothing_to_look_at(api, signed_in):
    run = launched()
    assert kinds(api, run) == []
    assert 'id="nothing-yet"' in signed_in.get(f"/runs/{run.pk}/diagnosis").text
    assert kinds(api, report(run, iteration(1))) == []


def test_the_worker_reviews_without_importing_rllib(tmp_path):
    program = """
import sys, django
django.setup()
import numpy as np
from rlweb.alerts import diagnosis, history, services
from trainer.spec.model import Spec
points = (np.arange(1, 31), np.full(30, 500.0))
names = [*history.AXES, "return_mean", "length_mean", "learners/a/qf_mean"]
names += [f"diagnostics/a/{name}" for name in history.names.STATISTICS]
series = dict.fromkeys(names, points)
logged = history.History(Spec({"algorithm": "PPO"}), {"training.gamma": 0.9}, series)
assert diagnosis.diagnose(logged).causes and "ray.rllib" not in sys.modules
"""
    variables = {"DJANGO_SETTINGS_MODULE": "rlweb.settings", "RLWEB_DATA_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], env=variables, cwd=ROOT, check=True)
