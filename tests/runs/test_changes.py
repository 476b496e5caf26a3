"""Changes to a live run: what is taken, what is recorded, and what later jobs and runs get."""

import pytest

from rlweb.accounts.models import Action
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node
from rlweb.cluster.services import beat
from rlweb.comparing.groups import groups_of
from rlweb.comparing.settings import differing, settings_by_run
from rlweb.ingest import services as ingest
from rlweb.policies.services import play
from rlweb.runs.models import Change, Job, Run
from rlweb.runs.selectors.checkpoints import checkpoints_of_run
from rlweb.runs.services import actions, changes, lifecycle, resume_and_fork
from rlweb.scheduler import retries
from rlweb.sweeps.models import Sweep
from tests import source_runs
from tests.builders import (
    RELAY,
    RELAY_RULES,
    checkpoint,
    iteration,
    report,
    spec,
    start,
    stored_run,
    trained_run,
)
from tests.forms import sent_by
from tests.scripts.builders import queued_run_of, run_of, running_script
from trainer.report import calls, events
from trainer.report.trials import TRIAL_PROCESS
from trainer.spec.fields.catalog import PER_MODULE

pytestmark = pytest.mark.usefixtures("two_cpus")
LR = "training.lr"
OVERRIDES = PER_MODULE.partition(".")[2]


def live(algorithm="PPO", stop=None, iterations=2, top=None, **sections):
    data = spec(algorithm, top={"stop": stop or {"iterations": 10}} | (top or {}), **sections)
    return trained_run([1.0] * iterations, data, ended=None)


def rate(value):
    return {"config": {"training": {"lr": value}}}


def by_module(overrides):
    return {"config": {"rl_module": {OVERRIDES: overrides}}}


@pytest.fixture
def patch(api):
    def send(run, body, status=200):
        reply = api.patch(f"/api/v1/runs/{run.pk}", body, "application/json")
        assert reply.status_code == status, reply.json()
        run.refresh_from_db()
        return reply.json()

    return send


def owed(run):
    job = run.jobs.latest("pk")
    return ingest.store_batch(job, calls.Batch(first=job.events_stored + 1, events=[])).changes


def answer(run, **more):
    """Its job answers all that it is owed, between two iterations."""
    now = {"iteration": run.iteration + 1, "env_steps": run.env_steps} | more
    return report(run, *(events.Changed(change=change.id, **now) for change in owed(run)))


def train(run):
    return report(run, iteration(run.iteration + 1, return_mean=1.0), *checkpoint())


def history(run):
    return list(run.changes.values_list("path", "before", "after", "state", "iteration"))


def found_by(api, search):
    return [run["id"] for run in api.get("/api/v1/runs", {"q": search}).json()["results"]]


def test_a_change_is_sent_until_it_is_answered_and_is_then_recorded_and_marked(patch, signed_in):
    run = live(training={"lr": 0.3})
    shown = patch(run, rate("1e-3") | {"stop": {"iterations": 50}, "notes": "lower"})
    assert (shown["spec"]["config"]["training"], shown["notes"]) == ({"lr": 0.001}, "lower")
    assert [change["state"] for change in shown["changes"]] == ["pending"] * 2
    sent = owed(run)
    assert [(c.path, c.value) for c in sent] == [("stop.iterations", 50), (LR, 0.001)]
    assert owed(run) == sent

    answer(train(run), config={"training": {"lr": 0.001}})
    report(run, events.Changed(change=sent[1].id, iteration=9, env_steps=9, refusal="Again."))
    assert owed(run) == []
    shown = signed_in.get(f"/api/v1/runs/{run.pk}").json()
    assert shown["effective_config"] == {"training": {"lr": 0.001}}
    assert shown["changes"][1] | {"id": 0, "created_at": 0} == {
        "id": 0,
        "created_at": 0,
        "by": "admin",
        "path": LR,
        "module": "",
        "note": "",
        "before": 0.3,
        "after": 0.001,
        "state": "applied",
        "iteration": 4,
        "first_iteration": 4,
        "env_steps": 300,
    }
    (mark,) = signed_in.get(f"/runs/{run.pk}/charts").json()["changes"]
    assert (mark["env_steps"], len(mark["changes"])) == (300, 2)
    assert "training.lr: 0.3 → 0.001" in Action.objects.get(verb="changed").what


def test_the_same_request_again_and_a_whole_config_that_is_sent_back_change_nothing(patch):
    run = live(training={"gamma": 0.9}, rl_module={"model_config": {"fcnet_hiddens": [8]}})
    for _ in range(2):
        patch(run, rate(0.001))
    patch(run, {"config": run.spec["config"], "stop": run.spec["stop"]})
    assert history(run) == [(LR, 5e-5, 0.001, "pending", None)]


def test_two_changes_in_a_row_arrive_in_order_even_if_both_were_checked_first(admin):
    run = live(training={"lr": 0.3})
    proposals = [changes.propose(run, **rate(value)) for value in (0.2, 0.1)]
    for proposal in proposals:
        changes.make(Run.objects.get(pk=run.pk), admin, proposal)
    assert [change.value for change in owed(run)] == [0.2, 0.1]
    assert [row[1:3] for row in history(run)] == [(0.3, 0.2), (0.2, 0.1)]


def test_stop_is_replaced_whole_and_null_gives_a_default_or_no_clip(patch):
    run = live("APPO", {"iterations": 10, "return": 100}, training={"lr": 0.3})
    patch(run, {"stop": {"seconds": 60}, "config": {"training": {"lr": None, "grad_clip": None}}})
    assert (run.spec["stop"], run.spec["config"]["training"]) == (
        {"seconds": 60},
        {"grad_clip": None},
    )
    assert {change.path: change.value for change in owed(run)} == {
        "stop.iterations": None,
        "stop.return": None,
        "stop.seconds": 60,
        LR: 0.0005,
        "training.grad_clip": None,
    }


@pytest.mark.parametrize(
    ("config", "path", "words"),
    [
        ({"training": {"gamma": 0.5}}, "training.gamma", "rest on it. Fork the run"),
        ({"training": {"num_epochs": 2}}, "training.num_epochs", "Only rates, entropy"),
        ({"env_runners": {"num_env_runners": 1}}, "env_runners.num_env_runners", "bundles"),
        ({"environment": {"env": "Acrobot-v1"}}, "environment.env", "env runners are built"),
        (
            {"rl_module": {"model_config": {"fcnet_hiddens": [8]}}},
            "rl_module.model_config.fcnet_hiddens",
            "Clone the run",
        ),
        ({"training": {"lrr": 0.1}}, "training.lrr", "Did you mean lr?"),
        ({"training": {"epsilon": 0.1}}, "training.epsilon", "PPO has no such setting"),
        ({"training": {"lr": -1}}, LR, "above 0"),
        ({"training": {"lr": [0.1, 0.2]}}, LR, "pair"),
        ({"training": {"vf_clip_param": 5}}, "training.vf_clip_param", "without use_critic"),
        (
            {"evaluation": {"evaluation_duration": 3}},
            "evaluation.evaluation_duration",
            "no evaluation_interval",
        ),
        ({"lr": 0.1}, "lr", "inside its section"),
        (by_module({"nobody": {"lr": 0.1}})["config"], PER_MODULE, "trains no module nobody"),
        (by_module({"default_policy": {"gamma": 0.1}})["config"], PER_MODULE, "Fork the run"),
        (by_module({"default_policy": {"lr": 0}})["config"], PER_MODULE, "lr of default_policy"),
        (by_module({"default_policy": 3})["config"], PER_MODULE, "names with values"),
    ],
)
def test_what_would_not_take_effect_is_refused_with_all_else_in_the_request(
    patch, config, path, words
):
    run = live(iterations=0, training={"use_critic": False})
    before = run.spec
    errors = patch(run, {"config": config, "stop": {"iterations": 99}, "notes": "x"}, 400)["errors"]
    assert list(errors) == [path]
    assert words in errors[path][0]
    assert (run.spec, run.notes, history(run)) == (before, "", [])


def test_a_bad_tag_takes_the_change_back_with_it(patch):
    run = live()
    patch(run, rate(0.1) | {"tags": ["no!"]}, 400)
    assert (history(run), "training" in run.spec["config"]) == ([], False)


def test_evaluation_stays_on_while_a_stop_condition_waits_for_it(patch):
    goal = {"metric": {"name": "evaluation_return_mean", "at_least": 9}}
    run = live(stop=goal, evaluation={"evaluation_interval": 1})
    off = {"config": {"evaluation": {"evaluation_interval": None}}}
    assert "never evaluates" in patch(run, off, 400)["errors"]["stop.metric.name"][0]
    patch(run, off | {"stop": {}})


def test_several_learners_in_threads_keep_their_rate(patch, admin):
    beat(Heartbeat.Component.RAY, [Node("head", {"CPU": 4.0})])
    run = actions.launch(admin, spec("APPO", learners={"num_learners": 2}))[0]
    assert "drift apart" in patch(run, rate(0.1), 400)["errors"][LR][0]
    patch(run, {"stop": {"iterations": 5}})


def test_modules_change_one_by_one_and_a_shared_value_that_none_reads_is_refused(patch):
    own = {OVERRIDES: {"steady": {"lr": 0.01, "clip_param": 0.1}}}
    run = live(env=RELAY, top={"mapping": RELAY_RULES}, iterations=0, rl_module=own)
    patch(run, by_module({"sprinter": {"lr": 0.02}, "steady": {"clip_param": None}}))
    assert run.parsed_spec.module_overrides == {"steady": {"lr": 0.01}, "sprinter": {"lr": 0.02}}
    sent = [(change.module, change.value) for change in owed(run)]
    assert sent == [("sprinter", 0.02), ("steady", "shared")]
    assert "each trained module has its own" in patch(run, rate(0.5), 400)["errors"][LR][0]
    patch(run, by_module(None))
    assert "rl_module" not in run.spec["config"]


def test_what_the_job_refuses_is_taken_out_of_the_spec(patch):
    run = live()
    before = run.spec
    patch(run, rate(0.2))
    patch(run, rate(0.1))
    answer(run, refusal="No optimizer takes it.")
    assert run.spec == before
    assert [(c.state, c.note) for c in run.changes.all()] == [
        ("refused", "No optimizer takes it.")
    ] * 2


def test_a_queued_run_is_built_with_the_change_and_is_not_marked(patch, admin, signed_in):
    run = actions.launch(admin, spec())[0]
    patch(run, rate(0.1))
    assert (run.job.spec, owed(run)) == (run.spec, [])
    assert history(start(run)) == [(LR, 5e-5, 0.1, "applied", 1)]
    assert signed_in.get(f"/runs/{run.pk}/charts").json()["changes"] == []
    assert (found_by(signed_in, "lr=0.1"), run.setting_values.filter(path="changed").count()) == (
        [run.pk],
        0,
    )


def test_a_spent_budget_is_sent_to_a_job_that_trains_and_refused_for_one_that_waits(patch, admin):
    run = live(iterations=3)
    patch(run, {"stop": {"iterations": 2}})
    assert [change.value for change in owed(run)] == [2]
    fork = resume_and_fork.fork(admin, checkpoints_of_run(run).latest("pk"), {})
    assert "stop at once" in patch(fork, {"stop": {"iterations": 3}}, 400)["errors"]["stop"][0]


def test_a_retry_from_an_earlier_checkpoint_has_every_change_from_its_start(patch):
    run = live(training={"lr": 0.3})
    patch(run, rate(0.1))
    answer(report(run, iteration(3), iteration(4)))
    patch(run, {"config": {"training": {"clip_param": 0.1}}})
    report(run, events.Ended(state="failed", may_retry=True))
    assert run.job.spec["config"]["training"] == {"lr": 0.1, "clip_param": 0.1}
    assert owed(run) == []
    start(run)
    held = run.changes.values_list("state", "first_iteration", "iteration", "env_steps")
    assert list(held) == [("applied", 5, 3, 200), ("applied", 3, 3, 200)]


def test_a_change_that_came_too_late_waits_for_a_resume(patch, admin, signed_in):
    run = live(training={"lr": 0.3})
    patch(run, rate(0.1) | {"stop": {"iterations": 20}})
    report(run, events.Ended(state="stopped"))
    assert "It holds from a resume." in signed_in.get(run.get_absolute_url()).text
    assert found_by(signed_in, "lr=0.3") == [run.pk]
    resume_and_fork.resume(run, admin, {"iterations": 30})
    assert [row[3:] for row in history(start(run))] == [("refused", None), ("applied", 3)]
    assert (run.job.parsed_spec.get(LR), run.job.spec["stop"]) == (0.1, {"iterations": 30})


@pytest.mark.parametrize(
    ("stop", "state"),
    [({"iterations": 5}, "queued"), ({"iterations": 2, "seconds": 99}, "finished")],
)
def test_a_run_that_finished_at_a_limit_which_had_just_been_raised_carries_on(patch, stop, state):
    run = live(stop={"iterations": 2})
    patch(run, {"stop": stop})
    report(run, events.Ended(state="finished", reason="Reached iteration 2."))
    assert run.state == state
    if state == "queued":
        assert (run.job.start_iteration, run.job.retry, run.job.spec["stop"]) == (2, 0, stop)


def test_a_run_that_is_paused_by_a_shutdown_still_takes_a_change(patch):
    run = live()
    retries.pause_all()
    patch(run, rate(0.1))
    assert report(run, events.Ended(state="stopped")).job.parsed_spec.get(LR) == 0.1


def test_a_fork_and_an_evaluation_have_their_checkpoints_values_and_a_clone_the_latest(
    patch, admin, signed_in
):
    run = live("DQN", training={"epsilon": 0.5})
    earlier = checkpoints_of_run(run).latest("pk")
    patch(run, {"config": {"training": {"epsilon": 0.1}}, "stop": {"iterations": 50}})
    later = checkpoints_of_run(train(answer(run))).latest("pk")
    for saved, epsilon in ((earlier, 0.5), (later, 0.1)):
        fork = resume_and_fork.fork(admin, saved, {})
        assert (fork.spec["config"]["training"], fork.spec["stop"]) == (
            {"epsilon": epsilon},
            {"iterations": 50},
        )
        edits = signed_in.get(fork.get_absolute_url()).context["changes"]
        assert [difference.path for difference in edits] == ["stop.iterations"]
        evaluation = play(admin, saved, Job.Kind.EVALUATE, episodes=1, seed=0)
        assert evaluation.parsed_spec.get("training.epsilon") == epsilon
    assert "epsilon: 0.1" in signed_in.get(f"/api/v1/runs/{run.pk}/spec?format=yaml").text
    assert "epsilon=0.1" in signed_in.get(f"/api/v1/runs/{run.pk}/spec?format=py").text


def test_search_has_the_value_in_force_and_a_comparison_keeps_a_changed_run_apart(patch, api):
    run, other = live(training={"lr": 0.3}), live(training={"lr": 0.1})
    patch(run, rate(0.1))
    assert found_by(api, "lr=0.1") == [other.pk]
    answer(run)
    assert (found_by(api, "lr=0.1"), found_by(api, "changed>0")) == ([other.pk, run.pk], [run.pk])
    values = settings_by_run([run, other])
    assert set(differing(values)) - {"debugging.seed"} == {"changed.earlier_lr"}
    assert values[run.pk]["changed.earlier_lr"] == "0.3 until 200 env steps"
    assert list(groups_of([run, other], "*")) == [
        "earlier_lr 0.3 until 200 env steps",
        "earlier_lr unset",
    ]


@pytest.mark.parametrize(("axis", "x"), [("env_steps", 200), ("iteration", 3), ("wall_time", 2)])
def test_a_comparison_marks_a_change_on_each_axis(patch, signed_in, axis, x):
    other, run = live(), live()
    patch(run, rate(0.1))
    train(answer(run))
    page = signed_in.get("/compare", {"run": [other.pk, run.pk], "x": axis})
    (mark,) = page.context["data"]["changes"]
    assert (mark["run"], mark["place"], mark[axis]) == (run.pk, 1, x)


def test_runs_that_take_no_change_say_why(patch, admin):
    ended, stopping = trained_run([1.0]), live()
    actions.stop(stopping, admin)
    source_runs.bring()
    script = running_script(admin)
    trial = run_of(script)
    trial.jobs.update(options={"process": f"{TRIAL_PROCESS}1"})
    for run, words in (
        (ended, "has ended. Resume it"),
        (stopping, "is stopping"),
        (stored_run(origin="reported"), "not launched here"),
        (stored_run(state="finished", origin="imported"), "not launched here"),
        (actions.launch(admin, source_runs.SCRIPT)[0], "still being read"),
        (trial, "Tune decides"),
        (run_of(script, is_old_stack=True), "old API stack"),
    ):
        assert words in patch(run, rate(0.1), 409)["detail"]
        assert patch(run, {"notes": "Still mine."})["notes"] == "Still mine."
    assert not Change.objects.exists()


def test_a_sweeps_run_takes_other_stop_conditions_and_no_other_settings(patch):
    run = live()
    sweep = Sweep.objects.create(project=run.project, name="s", spec=run.spec, seed=0)
    sweep.configurations.create(number=1, values={}, seeds=1).trials.create(run=run)
    assert "Its sweep ranks it" in patch(run, rate(0.1), 400)["errors"]["config"][0]
    patch(run, {"stop": {"iterations": 99}})


def test_a_scripts_run_takes_settings_even_while_it_waits_and_no_stop_conditions(patch, admin):
    run = queued_run_of(running_script(admin))
    assert "own loop" in patch(run, {"stop": {"iterations": 5}}, 400)["errors"]["stop"][0]
    patch(run, rate(0.1))
    assert [change.value for change in owed(run)] == [0.1]
    assert history(answer(train(start(run)))) == [(LR, 0.01, 0.1, "applied", 2)]


def test_over_a_source_a_change_is_an_override_and_null_takes_that_away(patch, admin):
    source_runs.bring()
    own = {"default_policy": {"clip_param": 0.1}}
    built = source_runs.config().rl_module(algorithm_config_overrides_per_module=own)
    (run,) = source_runs.script_runs(built)
    resume_and_fork.resume(run, admin, {})
    lifecycle.move(run.job, ["queued"], "running")
    patch(run, rate(0.1))
    patch(run, by_module({"default_policy": None}))
    assert run.spec["config"] == rate(0.1)["config"] | by_module({"default_policy": {}})["config"]
    patch(run, rate(None))
    patch(run, by_module(own))
    assert "config" not in run.spec
    assert [change.value for change in owed(run)] == [0.1, "shared", 0.01, 0.1]


def test_a_setting_that_only_a_scripts_own_code_could_use_is_taken_with_a_note(patch, admin):
    script, longer = running_script(admin), {"config": {"evaluation": {"evaluation_duration": 3}}}
    patch(run_of(script), longer, 400)
    run = run_of(script, code={"callbacks.callbacks_class": "Mine"})
    patch(run, longer)
    assert answer(run, note="From the job.").changes.get().note == (
        "Has no effect with no evaluation_interval. Your own code may still use it. From the job."
    )


def test_a_clip_that_a_source_leaves_infinite_is_changed_and_given_back(patch, admin, signed_in):
    source_runs.bring()
    (run,) = source_runs.script_runs(source_runs.config(vf_clip_param=float("inf")))
    resume_and_fork.resume(run, admin, {})
    assert "config" not in start(run).spec
    for typed in ("10", ""):
        form = form_of(signed_in, run) | {"training.vf_clip_param": typed}
        assert signed_in.post(f"/runs/{run.pk}/change", form).status_code == 302
    assert [change.value for change in owed(run)] == [10, "inf"]
    assert "config" not in patch(answer(run), {})["spec"]


def form_of(client, run):
    return sent_by(client.get(f"/runs/{run.pk}/change").text)


def test_the_form_changes_only_what_was_typed_and_keeps_what_others_changed_meanwhile(
    patch, signed_in
):
    run = live(env=RELAY, top={"mapping": RELAY_RULES}, iterations=0, training={"lr": 0.3})
    form = form_of(signed_in, run)
    patch(run, rate(0.1) | {"stop": {"iterations": 20}})
    typed = {"stop.env_steps": "10,000", "training.grad_clip": "0.5", f"{LR}:steady": "2e-2"}
    assert signed_in.post(f"/runs/{run.pk}/change", form | typed).status_code == 302
    run.refresh_from_db()
    assert run.spec["stop"] == {"iterations": 20, "env_steps": 10_000}
    assert run.spec["config"]["training"] == {"lr": 0.1, "grad_clip": 0.5}
    assert run.parsed_spec.module_overrides == {"steady": {"lr": 0.02}}


@pytest.mark.parametrize("algorithm", ["PPO", "APPO", "DQN", "SAC"])
def test_a_form_that_is_sent_as_it_came_changes_nothing(signed_in, algorithm):
    run = live(algorithm, iterations=0)
    page = signed_in.post(f"/runs/{run.pk}/change", form_of(signed_in, run), follow=True)
    assert "nothing has changed" in page.text
    assert history(run) == []


def test_the_form_keeps_what_was_typed_after_an_error_and_after_the_runs_end(signed_in):
    run = live()
    form = form_of(signed_in, run) | {LR: "fast", "stop.iterations": "77"}
    for words in ("Expected a number", "has ended"):
        page = signed_in.post(f"/runs/{run.pk}/change", form)
        assert (page.status_code, words in page.text) == (400, True)
        assert [sent_by(page.text)[name] for name in (LR, "stop.iterations")] == [["fast"], ["77"]]
        report(run, events.Ended(state="stopped"))
    assert history(run) == []


def test_a_viewer_sees_the_changes_and_makes_none(patch, member, client):
    run = live()
    patch(run, rate(0.1))
    member.memberships.update(role="viewer")
    del client.defaults["HTTP_AUTHORIZATION"]
    client.force_login(member)
    page = client.get(run.get_absolute_url()).text
    assert ("<h2>Changes</h2>" in page, f"/runs/{run.pk}/change" in page) == (True, False)
    form = form_of(client, run) | {LR: "0.2"}
    assert client.post(f"/runs/{run.pk}/change", form).status_code == 403
    assert client.patch(f"/api/v1/runs/{run.pk}", rate(0.2), "application/json").status_code == 403
    assert len(history(run)) == 1
