import math
from dataclasses import replace

import pytest

from rlweb.accounts.services import first_administrator
from rlweb.artifacts.locks import backing_up
from rlweb.artifacts.store import store
from rlweb.runs.models import Checkpoint, Run
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from rlweb.runs.selectors.retention import standings_of
from rlweb.runs.services import checkpoints, files
from tests.builders import checkpoint, iteration, report, spec, start, streamed, trained_run
from tests.forms import sent_by
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")


def keeping(best):
    return spec(top={"checkpoints": {"keep_best": best}})


def kept(run):
    return [each.iteration for each in checkpoints_of_run(run)][::-1]


def test_the_latest_and_the_best_are_kept_and_nan_is_never_best(signed_in):
    run = trained_run([math.nan, 1, 3, 2], keeping(1))
    assert [(each.checkpoint.iteration, each.rank) for each in standings_of(run)] == [
        (4, 2),
        (3, 1),
    ]
    assert "14\xa0bytes on disk" in signed_in.get(f"/runs/{run.pk}/checkpoints").text


def test_a_run_with_only_nan_has_no_best_and_sorts_last(signed_in):
    hopeless, poor = trained_run([math.nan, math.inf]), trained_run([-5])
    assert [each.rank for each in standings_of(hopeless)] == [None]
    for order in ("best_return", "-best_return"):
        assert list(signed_in.get("/", {"sort": order}).context["page"]) == [poor.pk, hopeless.pk]


def test_one_that_is_asked_for_pinned_forked_or_evaluated_is_kept(api):
    run = trained_run([1], keeping(0), ended=None)
    uses = [
        lambda pk: api.patch(f"/api/v1/checkpoints/{pk}", {"pinned": True}, "application/json"),
        lambda pk: api.post(f"/api/v1/runs/{run.pk}/fork", {}, "application/json"),
        lambda pk: api.post(f"/api/v1/checkpoints/{pk}/evaluations", {}, "application/json"),
        lambda pk: api.post(f"/api/v1/runs/{run.pk}/checkpoints"),
    ]
    for number, use in enumerate(uses, start=2):
        assert use(latest_checkpoint_of(run).pk).status_code < 300
        owed = run.job.owes_checkpoint
        report(run, iteration(number), *checkpoint(was_asked_for=owed), job=run.job)
    report(run, iteration(6), *checkpoint(), job=run.job)
    assert (kept(run), run.job.owes_checkpoint) == ([1, 2, 3, 5, 6], False)


def test_a_file_that_is_not_whole_is_no_checkpoint():
    run = trained_run([1], ended=None)
    upload, saved = checkpoint(b"all of it")
    report(run, iteration(2), replace(upload, content=b"all of It"), saved)
    assert kept(run) == [1]
    assert "arrived damaged" in run.job.log_chunks.get().text


def test_download_and_delete(api):
    run = trained_run([1, 2])
    first, second = api.get(f"/api/v1/runs/{run.pk}/checkpoints").json()["results"]
    route, key = f"/api/v1/checkpoints/{first['id']}", first["path"]
    assert streamed(api.get(f"{route}/file")) == "weights"
    api.patch(route, {"pinned": True}, "application/json")
    assert api.delete(route).json() == {"detail": "This checkpoint is pinned. Unpin it first."}
    api.patch(route, {"pinned": False}, "application/json")
    assert api.delete(route).status_code == 204
    files.remove_discarded()
    assert (kept(run), store().exists(key)) == ([second["iteration"]], False)


def test_no_file_is_removed_while_a_backup_is_made():
    doomed = latest_checkpoint_of(trained_run([1]))
    with backing_up():
        checkpoints.delete(doomed, first_administrator())
        files.remove_discarded()
        assert store().exists(doomed.path)
    files.remove_discarded()
    assert not store().exists(doomed.path)


def resume(api, run, **body):
    response = api.post(f"/api/v1/runs/{run.pk}/resume", body, "application/json")
    run.refresh_from_db()
    return response


def test_points_after_the_checkpoint_are_kept_as_superseded_and_no_line_runs_backwards(api):
    run = trained_run([1, 2, 3, 4], keeping(4))
    assert (
        resume(api, run, checkpoint=run.job.checkpoints.get(iteration=2).pk).json()["state"]
        == "queued"
    )
    assert run.iteration == 4  # Nothing is superseded until the job has been built.
    report(start(run), iteration(3, return_mean=-3))
    assert (run.iteration, run.best_return, run.episode_count) == (3, 2, 2)

    query = {"run": run.pk, "metric": "return_mean", "superseded": "true"}
    (series,) = api.get("/api/v1/series", query).json()["series"]
    assert (series["x"], series["y"]) == ([100, 200, 300], [1, 2, -3])
    assert series["superseded"] == [{"x": [300, 400], "y": [3, 4]}]
    for superseded, count in (("false", 2), ("true", 4)):
        found = api.get(f"/api/v1/runs/{run.pk}/episodes", {"superseded": superseded}).json()
        assert len(found["results"]) == count
    rows = streamed(api.get(f"/api/v1/runs/{run.pk}/metrics?superseded=true")).split()
    assert [row.split(",")[4] for row in rows] == ["superseded", "0", "0", "1", "1", "0"]
    assert latest_checkpoint_of(run).iteration == 2


def test_going_back_to_an_earlier_checkpoint_deletes_no_later_one(api):
    run = trained_run([5, 9, 1], keeping(2))
    resume(api, run, checkpoint=run.job.checkpoints.get(iteration=1).pk)
    report(start(run), iteration(2, return_mean=0), *checkpoint())
    assert [each.return_mean for each in checkpoints_of_run(run)] == [0, 1, 9, 5]


def test_a_spent_budget_must_be_raised(api):
    run = trained_run([1, 2], spec(top={"stop": {"iterations": 2}}), ended="finished")
    assert "It would stop at once" in resume(api, run).json()["errors"]["stop"][0]
    assert "stop.iteration" in resume(api, run, stop={"iteration": 5}).json()["errors"]
    assert "stpo" in resume(api, run, stpo={}).json()["errors"]
    assert resume(api, run, stop={"iterations": 5}).json()["spec"]["stop"] == {"iterations": 5}
    assert resume(api, run).status_code == 409


def test_the_resume_page_offers_a_larger_budget_and_keeps_what_was_typed(signed_in):
    run = trained_run([1, 2], spec(top={"stop": {"iterations": 2, "return": 9}}), ended="finished")
    page = signed_in.get(route := f"/runs/{run.pk}/resume")
    assert sent_by(page.text)["stop.iterations"] == ["4"]
    assert "The replay buffer" in page.text
    refused = signed_in.post(route, {"stop.iterations": "many", "stop.return": "12"})
    assert (refused.status_code, 'value="12"' in refused.text) == (400, True)
    assert signed_in.post(route, {"stop.iterations": "1000"}).url == run.get_absolute_url()
    assert Run.objects.get().spec["stop"] == {"iterations": 1000}


def fork(api, run, **body):
    return api.post(f"/api/v1/runs/{run.pk}/fork", body, "application/json").json()


def test_a_fork_shows_its_lineage_and_holds_on_to_its_parent(api, signed_in):
    run = trained_run([1, 2], spec(training={"lr": 0.001}, top={"stop": {"iterations": 2}}))
    child = fork(api, run, config={"training": {"lr": 1e-5}})
    assert (child["iteration"], child["spec"]["stop"]) == (2, {"iterations": 4})
    assert (child["forked_from"]["run"], child["forked_from"]["iteration"]) == (run.pk, 2)
    page = signed_in.get(f"/runs/{child['id']}")
    assert [each.path for each in page.context["changes"]] == ["training.lr", "stop.iterations"]
    assert "is a fork of" in api.delete(f"/api/v1/runs/{run.pk}").json()["detail"]
    assert api.delete(f"/api/v1/checkpoints/{child['forked_from']['id']}").status_code == 409


@pytest.mark.parametrize(
    ("edits", "path"),
    [
        (
            {"config": {"rl_module": {"model_config": {"fcnet_hiddens": [8]}}}},
            "rl_module.model_config.fcnet_hiddens",
        ),
        (
            {"config": {"rl_module": {"model_config": {"use_lstm": True}}}},
            "rl_module.model_config.use_lstm",
        ),
        ({"config": {"environment": {"env": "Acrobot-v1"}}}, "environment.env"),
        ({"observations": {"normalize": True}}, "observations.normalize"),
        ({"algorithm": "APPO"}, "algorithm"),
        ({"stop": {"env_steps": 50}}, "stop.env_steps"),
        ({"checkpoint": 10**30}, "checkpoint"),
    ],
)
def test_a_change_that_could_not_take_effect_is_refused_before_launch(api, edits, path):
    assert list(fork(api, trained_run([1]), **edits)["errors"]) == [path]
    assert Run.objects.count() == 1


def test_the_editor_keeps_a_forks_draft_when_its_checkpoint_has_gone(signed_in):
    saved = latest_checkpoint_of(trained_run([1]))
    draft = {"tab": "yaml", "fork": saved.pk, "launch": ""}
    draft["yaml"] = (
        signed_in.get("/runs/new/edit", {"fork": saved.pk, "tab": "yaml"}).context["page"].yaml
    )
    checkpoints.delete(saved, first_administrator())
    page = signed_in.post("/runs/new/edit", draft)
    assert "The checkpoint has been deleted" in page.text
    assert (page.context["page"].yaml, Run.objects.count()) == (draft["yaml"], 1)


def test_a_run_with_no_checkpoint_resumes_from_the_start(api):
    run = report(trained_run([], ended=None), iteration(1), events.Ended(state="failed"))
    assert fork(api, run) == {"detail": f"{run.name} has no checkpoint to fork."}
    resume(api, run)
    assert (start(run).iteration, run.job.start_checkpoint) == (0, None)


LEAGUE = {
    "modules": {"b": "frozen", "rng": "random"},
    "mapping": [
        {"agents": "player_0", "module": "a"},
        {"agents": "*", "choose": {"b": 1, "rng": 1}},
    ],
    "self_play": {"module": "a", "against": "rng", "max_snapshots": 3},
}


def forked_league(api, edits):
    run = trained_run([0], spec("PPO", "pettingzoo:classic/rps-v2", top=LEAGUE))
    return api.post(f"/api/v1/runs/{run.pk}/fork", edits, content_type="application/json").json()


def test_a_fork_changes_modules_by_name_and_null_removes_a_block(api):
    fork = forked_league(
        api, {"modules": {"rng": {"kind": "fixed", "action": 1}}, "self_play": None}
    )
    assert fork["spec"]["modules"] == {
        "b": {"kind": "frozen"},
        "rng": {"kind": "fixed", "action": 1},
    }
    assert "self_play" not in fork["spec"]


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        ({"modules": {"b": "random"}}, "Give the random module another name"),
        ({"modules": {"a": {"model_config": {"fcnet_kernel_initializer": "zeros_"}}}}, "no effect"),
        (
            {"self_play": None, "modules": None, "mapping": [{"agents": "*", "module": "a_v3"}]},
            "has no module a_v3",
        ),
    ],
)
def test_a_fork_cannot_ask_for_what_its_checkpoint_lacks(api, edits, words):
    assert words in str(forked_league(api, edits)["errors"])


def test_any_metric_can_say_which_is_best():
    policy = {"checkpoints": {"keep_best": 1, "best_metric": "length_mean", "better": "lower"}}
    run = trained_run([], spec(top=policy), ended=None)
    for number, score in enumerate([5, 2, None, 9], start=1):
        report(run, iteration(number, return_mean=number), *checkpoint(score=score))
    assert sorted(Checkpoint.objects.values_list("iteration", flat=True)) == [2, 4]
