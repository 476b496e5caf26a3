"""What would not take effect is refused by name, and runs that were stored with it go on."""

import pytest

from rlweb.comparing.settings import settings_by_run
from rlweb.experiments.editor import Editor
from rlweb.runs.models import Run
from rlweb.runs.selectors import search
from rlweb.runs.services import resume_and_fork
from tests.builders import RELAY, RELAY_RULES, errors_of, spec, stored_run
from tests.settings_in_use.cases import BATCH, PER_LEARNER, SEVERAL, small
from tests.settings_in_use.test_training import fork_errors
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.differences import differences
from trainer.spec.fields.catalog import MODEL, PER_MODULE
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check

PROGRESS = {"iteration": 1, "env_steps": 16, "wall_time": 1.0}


def relay(modules):
    top = {"mapping": RELAY_RULES, "modules": modules}
    return spec(env=RELAY, top=top, multi_agent={"policies_to_train": ["steady"]})


@pytest.mark.parametrize("entry", ["trained", {"kind": "trained"}])
def test_a_trained_module_that_policies_to_train_leaves_out_is_refused_with_a_fix(entry):
    problems = check(data := relay({"sprinter": entry})).problems
    assert "policies_to_train leaves it out" in problems.errors["modules.sprinter"][0]
    mended = check(changed(data, problems.fixes["modules.sprinter"])).valid_spec()
    assert mended.trained == ["steady", "sprinter"]


def test_the_editors_row_says_frozen_for_such_a_module_and_is_refused_if_set_to_trained():
    editor = Editor.from_spec(relay({"sprinter": {"model_config": {"fcnet_hiddens": [8]}}}))
    assert editor.modules[0].kind == "frozen"
    assert errors_of(editor.to_spec(Problems())) == {}
    editor.modules[0].kind = ""
    assert list(errors_of(editor.to_spec(Problems()))) == ["modules.sprinter"]


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
@pytest.mark.parametrize("learners", [0, 2])
@pytest.mark.parametrize(
    "given", [{}, {BATCH: 256}, {PER_LEARNER: 256}, {BATCH: 8, PER_LEARNER: 256}]
)
def test_the_batch_that_pages_show_is_rllibs_through_the_forms_too(algorithm, learners, given):
    data = changed(spec(algorithm), given | {"learners.num_learners": learners})
    for shown in (Spec(data), Spec(Editor.from_spec(data).to_spec(Problems()))):
        config = algorithm_config(shown)
        assert shown.effective(BATCH) == config.total_train_batch_size
        assert shown.effective(PER_LEARNER) == config.train_batch_size_per_learner
        assert given != {BATCH: 256} or config.total_train_batch_size == 256


@pytest.mark.parametrize(
    ("algorithm", "parent", "path", "value"),
    [
        ("SAC", {BATCH: None, PER_LEARNER: 256}, BATCH, 32),
        ("PPO", {}, "training.use_gae", False),
        ("PPO", {"training.use_kl_loss": False}, "training.kl_coeff", 1),
        ("PPO", {}, f"{MODEL}.log_std_clip_param", 1),
        ("DQN", {}, "training.num_epochs", 4),
    ],
)
def test_a_forks_change_that_would_do_nothing_is_refused_and_an_inherited_one_is_not(
    algorithm, parent, path, value
):
    with_it = small(algorithm, parent, {path: value})
    assert list(fork_errors(with_it, small(algorithm, parent))) == [path]
    assert fork_errors(with_it, with_it) == {}


@pytest.mark.parametrize(
    ("algorithm", "overrides", "shared", "cause"),
    [
        ("PPO", {"gamma": 0.5}, {}, "one discount"),
        ("PPO", {"num_epochs": 5}, {}, "once, for all modules"),
        ("DQN", {"gamma": 0.5}, {"training.n_step": 3}, "one discount"),
        ("DQN", {"double_q": True}, {"training.double_q": False}, "double_q alone"),
    ],
)
def test_a_modules_own_setting_that_rllib_reads_once_is_refused(
    algorithm, overrides, shared, cause
):
    data = small(algorithm, SEVERAL, shared, {PER_MODULE: {"steady": overrides}})
    assert cause in errors_of(data)[PER_MODULE]


@pytest.mark.django_db
def test_the_list_of_runs_finds_and_shows_the_batch_that_is_used():
    run = stored_run(top=small("SAC", {BATCH: 32}), algorithm="SAC")
    assert settings_by_run([run], [PER_LEARNER])[run.pk][PER_LEARNER] == "32"
    assert not Run.objects.filter(search.parse(f"{PER_LEARNER} = 256", Run.objects.all()))


def test_an_iteration_that_would_never_end_is_refused():
    least = "reporting.min_train_timesteps_per_iteration"
    data = small("PPO", SEVERAL, {"multi_agent.count_steps_by": "agent_steps", least: 10})
    assert "never end" in errors_of(data)[least]


def test_a_network_of_the_users_gets_settings_that_rllibs_own_would_not_read():
    own = {"code.package": "mine", "code.module": "nets.Net", f"{MODEL}.lstm_use_prev_action": True}
    checked = check(small("PPO", own))
    assert algorithm_config(checked.valid_spec()).model_config["lstm_use_prev_action"] is True
    assert list(checked.problems.warnings) == ["code.package"]


@pytest.mark.usefixtures("two_cpus")
def test_a_run_stored_with_settings_that_are_now_refused_opens_resumes_and_forks(signed_in, api):
    idle = {
        PER_MODULE: {"steady": {"gamma": 0.5, "lr": 0.001}, "sprinter": {"num_epochs": 5}},
        "modules": {"steady": {"model_config": {"head_fcnet_bias_initializer": "zeros_"}}},
    }
    stored = small("PPO", SEVERAL, idle, {"name": "stored"})
    assert list(errors_of(stored)) == ["modules.steady", PER_MODULE]
    run = stored_run(state="stopped", top=stored, iteration=1)
    start = run.job.checkpoints.create(iteration=1, env_steps=16, size=1, progress=PROGRESS)
    pages = (f"/runs/{run.pk}", f"/runs/new/edit?run={run.pk}", f"/runs/new/edit?fork={start.pk}")
    for page in (*pages, f"/runs/{run.pk}/config", f"/api/v1/runs/{run.pk}/spec?format=py"):
        assert signed_in.get(page).status_code == 200, page
    fork = resume_and_fork.fork(run.owner, start, {})
    assert Spec(fork.spec).get(PER_MODULE) == {"steady": {"lr": 0.001}}
    resume_and_fork.resume(run, run.owner)
    assert (Run.objects.get(pk=run.pk).state, run.job.spec) == ("queued", stored)


@pytest.mark.parametrize("odd", [{"algorithm": "APEX"}, {PER_MODULE: {"a": 1}}, {BATCH: "many"}])
def test_an_imported_run_with_invalid_settings_is_refused_a_script_by_name(api, odd):
    run = stored_run(top=small("PPO", odd), origin=Run.Origin.IMPORTED)
    reply = api.get(f"/api/v1/runs/{run.pk}/spec?format=py")
    assert (reply.status_code, next(iter(odd)) in reply.json()["errors"]) == (400, True)


def test_a_diff_takes_a_size_that_is_no_number():
    odd, plain = Spec(small("PPO", {BATCH: "many"})), Spec(small("PPO"))
    assert differences(odd, plain)[0].path == BATCH
