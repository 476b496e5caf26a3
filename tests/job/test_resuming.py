"""A checkpoint, put into a new Algorithm."""

import json
import math
import shutil
from dataclasses import asdict

import pytest

from tests import recordings
from tests.builders import RELAY, RELAY_RULES
from tests.installation import ROOT, with_own_ray
from tests.job.test_algorithms import BATCH, EDITED, ENV, LAYERS, values_for
from trainer.spec import yaml_io
from trainer.spec.paths import changed, spec_from
from trainer.user_code import FOLDER_PREFIX

pytestmark = pytest.mark.ray

RATE = "learners/default_policy/default_optimizer_learning_rate"
NORMALIZED = {"observations.normalize": True}


def case(algorithm, values=None, then=None, iterations=2):
    first = spec_from(values_for(algorithm, values) | {"stop.iterations": iterations})
    second = changed(first, {"stop.iterations": iterations + 1} | (then or {}))
    return {"spec": first, "then": second} | ({"fork": True} if then else {})


def curriculum():
    spec = yaml_io.read((ROOT / "examples/rendezvous/spec.yaml").read_text())
    spec["code"]["callbacks"][0]["args"]["promote_at"] = 0
    first = changed(spec, {"code.package": "p", BATCH: 400, "stop.iterations": 2})
    return {"spec": first, "then": changed(first, {"stop.iterations": 3})}


QUICK = {
    "PPO": case("PPO", {"training.kl_target": 1e-9}),
    **{name: case(name) for name in ("APPO", "IMPALA", "DQN", "SAC")},
    "schedule": case(
        "PPO",
        {
            BATCH: 4000,
            "training.minibatch_size": 4000,
            "training.lr": [[0, 0.001], [16000, 0.0002]],
        },
        iterations=1,
    ),
    "fork": case(
        "PPO",
        {"training.lr": 0.001, "env_runners.num_env_runners": 1, **NORMALIZED},
        {"training.lr": 1e-5, "env_runners.num_env_runners": 0},
    ),
    "a new kl_coeff": case("PPO", then={"training.kl_coeff": 0.7}),
    "other layers": case("PPO", then={LAYERS: [5]}),
    "frozen": case(
        "PPO", {ENV: RELAY, "mapping": RELAY_RULES}, {"multi_agent.policies_to_train": ["steady"]}
    ),
    "curriculum": curriculum(),
}
SLOW = {
    **{name: case(name) for name in ("BC", "MARWIL")},
    "remote": case(
        "PPO", {"learners.num_learners": 1, "env_runners.num_env_runners": 1, **NORMALIZED}
    ),
}


def outcomes_of(folder, cases, datasets=None, code=None):
    (folder / "request.json").write_text(json.dumps({"cases": cases, "datasets": datasets or {}}))
    environment = {"PYTHONPATH": str(code)} if code else {}
    return with_own_ray(
        ["-m", "tests.job.continuing"], folder / "request.json", environment=environment
    )


def whole(outcome):
    assert "error" not in outcome, outcome["error"]
    return outcome


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("resumed")
    datasets = recordings.datasets_in(folder)
    code = shutil.copytree(ROOT / "examples/rendezvous", folder / f"{FOLDER_PREFIX}0")
    cases = QUICK | (SLOW if pytestconfig.getoption("full") else {})
    return outcomes_of(folder, cases, {name: asdict(each) for name, each in datasets.items()}, code)


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.full] * (name in SLOW)) for name in (*EDITED, "remote")],
)
def test_every_algorithm_carries_on(outcomes, name):
    first, then = whole(outcomes[name])["first"], outcomes[name]["then"]
    before, (after,) = first["rows"][-1], then["rows"]
    assert after["iteration"] == 3
    assert all(after[each] > before[each] for each in ("env_steps", "wall_time", "time_total_s"))
    moved = abs(first["at_last"]["weights"] - first["at_first"]["weights"])
    if name in ("APPO", "IMPALA"):  # Their learner's thread may be in mid-update.
        assert abs(then["at_first"]["weights"] - first["at_last"]["weights"]) <= moved
    else:
        assert moved
        assert then["at_first"] == first["at_last"]


@pytest.mark.parametrize(
    ("name", "variable"), [("PPO", "curr_kl_coeffs_per_module"), ("SAC", "curr_log_alpha")]
)
def test_what_rllib_forgets_carries_on(outcomes, name, variable):
    first, then = whole(outcomes[name])["first"], outcomes[name]["then"]
    assert then["at_first"][variable] == first["at_last"][variable] != first["at_first"][variable]


def test_a_schedule_goes_on_from_its_point(outcomes):
    (row,) = whole(outcomes["schedule"])["then"]["rows"]
    assert (row["env_steps"], row[RATE]) == (8000, pytest.approx(0.0006))


def test_a_forks_changes_take_effect(outcomes):
    assert whole(outcomes["fork"])["then"]["rows"][0][RATE] == pytest.approx(1e-5)
    kl = whole(outcomes["a new kl_coeff"])["then"]["at_first"]["curr_kl_coeffs_per_module"]
    assert kl == [pytest.approx(0.7)]
    (row,) = whole(outcomes["frozen"])["then"]["rows"]
    trained = [
        m
        for m in ("steady", "sprinter")
        if math.isfinite(row.get(f"learners/{m}/total_loss", math.nan))
    ]
    assert trained == ["steady"]


def test_the_job_refuses_other_layers_too(outcomes):
    assert outcomes["other layers"]["reason"].startswith("The checkpoint does not fit the network")


def test_the_examples_curriculum_resumes_at_its_stage(outcomes):
    found = whole(outcomes["curriculum"])
    assert [
        row["curriculum/reach"] for part in ("first", "then") for row in found[part]["rows"]
    ] == [2, 4, 7]
