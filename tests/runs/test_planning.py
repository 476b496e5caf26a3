import pytest

from rlweb.cluster.placement import Holding, Node
from rlweb.cluster.services import note_others
from rlweb.runs.models import Job
from rlweb.runs.selectors import planning
from rlweb.runs.services import actions
from rlweb.web.errors import InvalidInput
from tests.builders import spec, stored_run
from trainer.algorithms import ALGORITHMS
from trainer.spec.paths import changed, spec_from

RUNNERS, LEARNERS = "env_runners.num_env_runners", "learners.num_learners"
GPUS, CPUS = "learners.num_gpus_per_learner", "learners.num_cpus_per_learner"
AGGREGATORS = "learners.num_aggregator_actors_per_learner"
MAPPER_CPUS = "offline_data.map_batches_kwargs.num_cpus"
MIXED = [{"CPU": 16}, *[{"CPU": 4, "GPU": 1}] * 4]
BC = {
    "algorithm": "BC",
    "offline_data.input_": "demos",
    "offline_data.dataset_num_iters_per_learner": 1,
}


def plan(nodes, values):
    data = spec_from({"algorithm": "PPO", "environment.env": "CartPole-v1"} | values)
    found = planning.plan(data, [Node(f"n{i}", each) for i, each in enumerate(nodes)])
    assert found.checked.problems.errors == {}
    return found


@pytest.mark.parametrize(
    ("nodes", "values", "reasons"),
    [
        (MIXED, {LEARNERS: 4, GPUS: 1}, []),
        (
            MIXED,
            {LEARNERS: 4, GPUS: 1, CPUS: 5},
            ["No node has 5 CPU, 1 GPU, which learner 1 needs"],
        ),
        (
            [{"CPU": 4}],
            {"algorithm": "IMPALA", LEARNERS: 0, AGGREGATORS: 2},
            ["CPU: needs 5, has 4"],
        ),
        (
            [{"CPU": 4}],
            {"algorithm": "IMPALA", LEARNERS: 1, AGGREGATORS: 2},
            ["CPU: needs 6, has 4"],
        ),
        ([{"CPU": 4}], {"evaluation.evaluation_num_env_runners": 2}, ["CPU: needs 5, has 4"]),
        (
            [{"CPU": 8, "sim": 1}],
            {LEARNERS: 2, "learners.custom_resources_per_learner": {"sim": 1}},
            ["sim: needs 2, has 1"],
        ),
        ([{"CPU": 2}], BC, ["CPU: needs 4, has 2 (3 for Ray Data, outside the bundles)"]),
        ([{"CPU": 4}], {"env_runners.num_cpus_per_env_runner": 1.5}, []),
        ([{"CPU": 2}], BC | ALGORITHMS["BC"].start, []),
    ],
)
def test_the_shortfall_is_named(nodes, values, reasons):
    assert plan(nodes, values).reasons == reasons


def test_a_remote_learners_bundle_holds_its_aggregators():
    found = plan([{"CPU": 4}], {"algorithm": "IMPALA", LEARNERS: 1, AGGREGATORS: 2})
    assert found.checked.demand.bundles[-1].resources == {"CPU": 3}


def test_evaluation_runners_with_no_interval_are_said_to_sit_idle():
    warnings = plan([{"CPU": 4}], {"evaluation.evaluation_num_env_runners": 2}).to_data()[
        "warnings"
    ]
    assert "sit idle" in warnings["evaluation.evaluation_num_env_runners"][0]


@pytest.mark.parametrize(
    ("nodes", "values", "fix"),
    [
        ([{"CPU": 2}], {}, {RUNNERS: 1}),
        ([{"CPU": 64}], {RUNNERS: 500}, {RUNNERS: 63}),
        (MIXED, {LEARNERS: 4, GPUS: 1, CPUS: 5}, {CPUS: 4}),
        (MIXED, {LEARNERS: 6, GPUS: 1}, {LEARNERS: 4}),
        ([{"CPU": 4}], {RUNNERS: 10, GPUS: 1}, {RUNNERS: 3, GPUS: 0}),
        (
            [{"CPU": 2}] * 2,
            {"resources.placement_strategy": "STRICT_PACK"},
            {"resources.placement_strategy": "PACK"},
        ),
        (
            [{"CPU": 5}],
            {
                RUNNERS: 4,
                "evaluation.evaluation_num_env_runners": 1,
                "evaluation.evaluation_interval": 1,
                "evaluation.evaluation_parallel_to_training": True,
            },
            {RUNNERS: 3},
        ),
        ([{"CPU": 2}], BC, {MAPPER_CPUS: 0}),
        (
            [{"CPU": 4}],
            {RUNNERS: 4, "env_runners.rollout_fragment_length": 1000},
            {RUNNERS: 3, "env_runners.rollout_fragment_length": "auto"},
        ),
    ],
)
def test_the_offered_change_is_the_smallest_that_fits_and_is_valid(nodes, values, fix):
    found = plan(nodes, values)
    assert found.fix == fix
    mended = planning.plan(changed(found.checked.spec.data, fix), found.nodes)
    assert (mended.fits, mended.checked.problems.errors) == (True, {})


def test_no_change_is_offered_where_none_would_fit():
    assert plan([{"CPU": 1}], BC).fix == {}


def test_each_strategy_is_tried_and_gpus_are_drawn_card_by_card():
    found = plan([{"CPU": 4, "GPU": 2}, {"CPU": 4}], {"env_runners.num_gpus_per_env_runner": 0.6})
    assert found.strategies() == {"PACK": 1, "SPREAD": 2, "STRICT_PACK": 1, "STRICT_SPREAD": 0}
    bars = {bar.label: bar.used for bar in found.drawings()[0].bars}
    assert bars == {"CPU": 3, "GPU 0": 0.6, "GPU 1": 0.6}


def test_now_is_told_from_later_with_whose_work_is_in_the_way(two_cpus, signed_in):
    assert planning.plan(spec()).summary == "Fits now."
    run = stored_run("mine")
    Job.objects.update(nodes=["head"])
    assert planning.plan(spec()).verdict == "now"
    note_others([Holding("Ray job 07", "Scraper", "head", {"CPU": 0.5})])
    found = planning.plan(spec())
    assert (found.verdict, found.waits_for) == ("later", [f"run {run.pk} (mine)", "Ray job 07"])
    page = signed_in.get("/cluster").text
    assert "not rlweb's" in page
    assert "1.5/2" in page


def test_a_run_is_launched_anyway_only_on_a_cluster_that_autoscales(two_cpus, admin, settings):
    large = spec(env_runners={"num_env_runners": 9})
    with pytest.raises(InvalidInput, match="Set num_env_runners to 1"):
        actions.launch(admin, large, anyway=True)
    settings.RAY_AUTOSCALES = True
    with pytest.raises(InvalidInput, match="may launch anyway"):
        actions.launch(admin, large)
    assert actions.launch(admin, large, anyway=True)[0].state == "queued"
