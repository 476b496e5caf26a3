import json
from datetime import timedelta

import pytest
from django.utils import timezone

from rlweb.cluster import services as cluster
from rlweb.cluster import tasks
from rlweb.cluster.client import RayClient
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node
from rlweb.runs.models import Job, Run
from rlweb.usage.selectors import usage_of
from tests.builders import iteration, report, spec, stored_run
from tests.imports.folders import imported
from tests.servers import serving
from trainer.report.events import ActorUsage, Ended, Usage
from trainer.spec.blocks.registry import BLOCK_SETTINGS
from trainer.spec.fields.catalog import settings_of

pytestmark = pytest.mark.django_db
REMOTE = {"env_runners": {"num_env_runners": 2}}


def actor(role="main process", figures=None, **spent):
    used = {"cpus": 0.5, "cpus_now": 0.75, "memory_mb": 600, "peak_memory_mb": 700}
    return ActorUsage(role=role, node="n1", seconds=100, spent=spent, **used | (figures or {}))


def runners(**spent):
    return [actor(f"env runner {number}", **spent) for number in (1, 2)]


def measured(*actors, data=None, reserved=None, cluster_has=None, layers=None):
    cluster.beat(Heartbeat.Component.RAY, [Node("n1", cluster_has or {"CPU": 8.0})])
    data = data or spec()
    run = stored_run(top=data)
    bundles = [{"role": one.role, "resources": reserved or {"CPU": 1.0}} for one in actors]
    Job.objects.filter(run=run).update(
        bundles=bundles, nodes=["n1"] * len(actors), layers=layers or {}
    )
    is_asynchronous = data["algorithm"] == "APPO"
    return report(run, Usage(actors=actors, is_asynchronous=is_asynchronous))


def rounded(shares):
    return {name: round(share, 3) for name, share in shares.items() if share > 1e-4}


def test_what_remote_runners_do_while_the_main_process_waits_counts_as_their_work(api):
    slow, quick = {"stepping": 50, "inference": 6}, {"stepping": 30, "inference": 4}
    actors = [actor("env runner 1", **slow), actor("env runner 2", **quick), actor("learner 1")]
    run = measured(actor(waiting=60, learning=30, evaluation=4), *actors, data=spec(**REMOTE))
    found = api.get(f"/api/v1/runs/{run.pk}/usage").json()
    assert (found["source"], found["seconds"], found["runners"]) == ("measured", 100, None)
    assert rounded(found["shares"]) == {
        "stepping": 0.4,
        "inference": 0.05,
        "learning": 0.3,
        "evaluation": 0.04,
        "other": 0.06,
        "waiting": 0.15,
    }
    assert [one["busy"] for one in found["actors"]] == [None, 0.56, 0.34, 0.3]
    assert (found["actors"][1]["cpus"], found["actors"][1]["reserved"]) == (0.5, {"CPU": 1})


def test_the_two_sides_of_appo_have_shares_of_their_own(signed_in):
    sides = [*runners(stepping=70, inference=20), actor("learner 1", learning=25)]
    run = measured(actor(waiting=90), *sides, data=spec("APPO", **REMOTE))
    split = usage_of(run).split
    assert rounded(split.runners) == {"stepping": 0.7, "inference": 0.2, "waiting": 0.1}
    assert rounded(split.learners) == {"learning": 0.25, "waiting": 0.75}
    assert sum(split.shares.values()) == pytest.approx(1)
    page = signed_in.get(f"/runs/{run.pk}/usage").text
    assert all(text in page for text in ("Env runners", "Learners", "waits for data 75%"))


def test_there_are_no_shares_until_a_remote_runner_has_been_timed(signed_in):
    run = measured(actor(waiting=60, learning=30), ActorUsage(role="env runner 1"))
    assert usage_of(run).split is None
    assert "Nothing has been timed yet" in signed_in.get(f"/runs/{run.pk}/usage").text


IDLE_GPU = {"gpus": 0.01, "gpus_now": 0.0, "gpu_memory_mb": 500}
LARGE = {"default_policy": {"weight": [2000, 1000]}}
ADVICE = [
    ([actor(waiting=80)], {}, None, "do not say for what"),
    (
        [actor(waiting=80)],
        {"data": spec(learners={"num_learners": 1})},
        "learners.num_learners",
        "0",
    ),
    (
        [actor(waiting=90), actor("env runner 1", {"starved": 0.4}, stepping=80)],
        {},
        "env_runners.num_cpus_per_env_runner",
        "Env runner 1 waits for a free core 40% of the time",
    ),
    ([actor(stepping=80)], {}, "env_runners.num_env_runners", "to 2 or more."),
    (
        [actor(stepping=80)],
        {"cluster_has": {"CPU": 2.0}},
        "env_runners.num_env_runners",
        "more CPUs",
    ),
    ([actor(inference=60)], {}, "env_runners.num_envs_per_env_runner", "from 1,"),
    ([actor(learning=80)], {}, "training.num_epochs", "Learning takes 80% of the time"),
    (
        [actor(learning=80)],
        {"cluster_has": {"CPU": 8.0, "GPU": 1.0}, "layers": LARGE},
        "learners.num_gpus_per_learner",
        "2,000,000 parameters",
    ),
    ([actor(learning=80)], {"layers": LARGE}, "training.num_epochs", "from 30"),
    (
        [actor(learning=80)],
        {"data": spec(training={"num_epochs": 1})},
        "rl_module.model_config",
        "smaller",
    ),
    (
        [actor(learning=70, replay=10)],
        {"data": spec("DQN")},
        "env_runners.rollout_fragment_length",
        "replay buffer takes 80%",
    ),
    (
        [actor(learning=70, replay=10)],
        {"data": spec("SAC", training={"training_intensity": 64})},
        "training.training_intensity",
        "from 64",
    ),
    (
        [actor(learning=90)],
        {"data": spec("DreamerV3", training={"training_ratio": 512})},
        "training.training_ratio",
        "from 512",
    ),
    (
        [actor(evaluation=70, other_sampling=26)],
        {"data": spec(evaluation={"evaluation_interval": 2}, top={"fast_path": False})},
        "evaluation.evaluation_interval",
        "Evaluation takes 70%",
    ),
    (
        [actor(evaluation=70)],
        {"data": spec(evaluation={"evaluation_interval": 2})},
        "evaluation.evaluation_interval",
        "from 2",
    ),
    (
        [actor(other_sampling=60, learning=30)],
        {"data": spec(top={"fast_path": False})},
        "fast_path",
        "60%",
    ),
    (
        [actor(waiting=70), *runners(stepping=10)],
        {"data": spec(**REMOTE)},
        "env_runners.num_env_runners",
        "to 0",
    ),
    (
        [actor(between=70, learning=20)],
        {"data": spec(top={"checkpoints": {"every_iterations": 1}})},
        "checkpoints.every_iterations",
        "70% of the time lies between",
    ),
    ([actor(between=70)], {}, "reporting.min_time_s_per_iteration", "fewer iterations"),
    (
        [actor(waiting=90), *runners(stepping=30), actor("learner 1", learning=95)],
        {"data": spec("APPO", **REMOTE)},
        "training.train_batch_size_per_learner",
        "busy 95%",
    ),
    (
        [actor(waiting=80)],
        {"data": spec("BC")},
        "offline_data.map_batches_kwargs.concurrency",
        "Ray Data",
    ),
    ([actor(waiting=80)], {"data": spec(env="external")}, None, "more clients"),
    (
        [actor(figures={"cpus": 3.1}, learning=80)],
        {},
        "resources.num_cpus_for_main_process",
        "uses 3.1 CPUs and reserves 1, so raise resources.num_cpus_for_main_process to 3",
    ),
    (
        [actor(figures=IDLE_GPU, stepping=90)],
        {"reserved": {"CPU": 1.0, "GPU": 1.0}},
        "learners.num_gpus_per_learner",
        "busy 1% of the time and uses 500 MB",
    ),
]


@pytest.mark.parametrize(("actors", "given", "setting", "words"), ADVICE)
def test_the_advice_names_a_setting_that_the_algorithm_reads(actors, given, setting, words):
    run = measured(*actors, **given)
    advice = usage_of(run).advice
    assert (advice.setting, words in advice.text) == (setting, True), advice.text
    if setting not in (None, "fast_path", "rl_module.model_config", *BLOCK_SETTINGS):
        assert setting in advice.text
        assert not settings_of(run.spec["algorithm"])[setting].ignored


@pytest.mark.parametrize(
    ("env_steps", "setting"),
    [(100_000, "env_runners.num_envs_per_env_runner"), (1000, "env_runners.num_env_runners")],
)
def test_remote_runners_are_advised_only_for_samples_that_outlast_a_call(env_steps, setting):
    data = spec("DQN", env_runners={"rollout_fragment_length": 4})
    run = measured(actor(stepping=20, other_sampling=40, learning=30, replay=5), data=data)
    run.env_steps, run.wall_time = env_steps, 100
    advice = usage_of(run).advice
    assert advice.setting == setting
    assert ("in samples of 2.4 ms" in advice.text) == (env_steps == 100_000)


def test_an_ended_run_keeps_its_figures_and_its_section_stops_asking(signed_in):
    run = measured(actor(figures=IDLE_GPU | {"is_gpu_shared": True}, stepping=80))
    assert "hx-get" in signed_in.get(f"/runs/{run.pk}/usage").text
    page = signed_in.get(f"/runs/{report(run, Ended(state='finished')).pk}/usage").text
    assert "hx-get" not in page
    assert all(text in page for text in ("Stepping <b>80%", "600 MB", "GPU memory", "up to"))


def estimated(metrics, data=None):
    return usage_of(report(stored_run(top=data), iteration(1, metrics)))


def test_rllibs_timers_are_weighed_by_how_often_each_call_is_made():
    metrics = {
        "timers/training_step": 10,
        "timers/env_runner_sampling_timer": 7,
        "timers/learner_update_timer": 2,
        "env_runners/sample": 6,
        "env_runners/env_step_timer": 0.008,
        "env_runners/rlmodule_inference_timer": 0.002,
        "env_runners/num_env_steps_sampled": 4000,
        "fault_tolerance/num_healthy_workers": 2,
    }
    usage = estimated(metrics, spec(env_runners={"num_envs_per_env_runner": 4}))
    assert usage.source == "timers"
    assert rounded(usage.split.shares) == {
        "stepping": 0.4,
        "inference": 0.1,
        "other_sampling": 0.1,
        "learning": 0.2,
        "other": 0.1,
        "waiting": 0.1,
    }


def test_several_updates_for_each_sample_count_as_many():
    metrics = {
        "timers/training_step": 1,
        "timers/env_runner_sampling_timer": 0.009,
        "timers/learner_update_timer": 0.01,
        "timers/replay_buffer_add_data_timer": 0.001,
        "env_runners/num_env_steps_sampled": 400,
        "num_training_step_calls_per_iteration": 100,
    }
    training = {"training_intensity": 32, "train_batch_size_per_learner": 32}
    shares = estimated(metrics, spec("DQN", training=training)).split.shares
    assert rounded(shares) == {"other_sampling": 0.18, "learning": 0.8, "replay": 0.02}


def test_the_timers_of_appo_give_each_side_its_shares():
    learner = "learners/__all_modules__/learner_thread"
    metrics = {
        "env_runners/sample": 0.8,
        "env_runners/time_between_sampling": 0.2,
        "env_runners/env_step_timer": 0.01,
        "timers/training_step": 0.001,
        f"{learner}_update_timer": 0.1,
        f"{learner}_in_queue_wait_timer": 0.3,
    }
    split = estimated(metrics, spec("APPO")).split
    assert rounded(split.runners) == {"stepping": 0.5, "other_sampling": 0.3, "waiting": 0.2}
    assert rounded(split.learners) == {"learning": 0.25, "waiting": 0.75}


@pytest.mark.parametrize("value", [0, -1, float("nan"), float("inf"), 1e300])
def test_timers_that_make_no_sense_give_no_shares(api, value):
    names = ("timers/training_step", "timers/learner_update_timer", "timers/sample_time_ms")
    run = report(stored_run(), iteration(1, dict.fromkeys(names, value)))
    found = api.get(f"/api/v1/runs/{run.pk}/usage").json()
    assert (found["source"], found["shares"], found["advice"]) == (None, None, None)


def test_real_results_of_many_releases_get_what_their_timers_allow(samples, signed_in):
    imported(samples / "results")
    learning = {}
    for run in Run.objects.all():
        assert signed_in.get(f"/runs/{run.pk}/usage").status_code == 200
        usage = usage_of(run)
        learning[run.name] = usage.split and round(usage.split.shares["learning"], 1)
    assert learning["ppo-pendulum-2025-newstack"] == 0.8
    assert learning["ppo-pong-resumed-at-1001"] == 0.7
    assert learning["ppo-cpsl-2025-multi-oldstack"] == 0.3
    assert learning["impala-pong-2018-nan"] is None


GPU = {"name": "H100", "utilizationGpu": 40, "memoryUsed": 2048, "memoryTotal": 81920}
SUMMARIES = [
    {
        "raylet": {"nodeId": "n1", "state": "ALIVE"},
        "cpu": 25.0,
        "cpus": [8, 4],
        "mem": [2**34, 3 * 2**32, 25.0, 2**32],
        "gpus": [GPU],
    },
    {"raylet": {"nodeId": "new", "state": "ALIVE"}},
    {"raylet": {"nodeId": "gone", "state": "DEAD"}, "cpu": 1, "cpus": [1, 1], "mem": [1, 1, 1, 1]},
]


def test_the_cluster_page_shows_use_beside_reservations(signed_in, api, monkeypatch):
    run = measured(actor(stepping=80), *runners(stepping=1))
    with serving(lambda *_: (200, json.dumps({"data": {"summary": SUMMARIES}}).encode())) as url:
        monkeypatch.setattr(RayClient, "configured", lambda: RayClient(url, ""))
        tasks.note_use()
    use = api.get("/api/v1/cluster").json()["use"]
    assert [(node["node"], node["cpus"], node["memory_mb"]) for node in use["nodes"]] == [
        ("n1", 2, 4096)
    ]
    assert [(one["run"], one["cpus"], one["memory_mb"]) for one in use["runs"]] == [
        (run.pk, 2.25, 1800)
    ]
    page = signed_in.get("/cluster").text
    assert all(text in page for text in ("2.0/8", "4.0 GB/16.0 GB", "40%", "2.25", "3 CPU"))

    Heartbeat.objects.update(use_seen_at=timezone.now() - timedelta(minutes=1))
    report(run, Ended(state="finished"))
    assert api.get("/api/v1/cluster").json()["use"] == {"nodes": [], "runs": []}


def test_the_diagnosis_tab_loads_the_section(signed_in):
    run = stored_run()
    assert f'hx-get="/runs/{run.pk}/usage"' in signed_in.get(f"/runs/{run.pk}/diagnosis").text
