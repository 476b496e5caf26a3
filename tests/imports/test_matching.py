"""Each trial becomes one run, however and however often it comes."""

import json
from datetime import UTC, datetime

import pytest

from rlweb.runs.models import Job, Run
from tests.builders import iteration, report
from tests.imports.folders import imported, lines, result, values, write
from trainer.report import events

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    "other",
    [
        {"result_json": lines(result(1, trial_id="a"), result(2, 7, trial_id="a"))},
        {"result_json": lines(result(1, trial_id="b"), result(2, 5, trial_id="b"))},
        {"result_json": lines(result(1), result(2, 5)), "params_json": '{"lr": 0.2}'},
    ],
    ids=["later results", "id", "params"],
)
def test_trials_that_begin_alike_are_told_apart(tmp_path, other):
    results = lines(result(1, trial_id="a"), result(2, 5, trial_id="a"))
    write(tmp_path / "PPO_a", result_json=results, params_json='{"lr": 0.1}')
    write(tmp_path / "PPO_b", **other)
    first, second = imported(tmp_path)
    assert (first.added, second.added, Run.objects.count()) == (2, 2, 2)
    assert values(first.run) == {1: 1, 2: 5}
    again = [(each.run, each.news) for each in imported(tmp_path)]
    assert again == [(first.run, "nothing new"), (second.run, "nothing new")]


def test_folders_of_one_name_with_no_clocks_are_told_apart(tmp_path):
    for parent, last in (("a", 5), ("b", 7)):
        table = f"training_iteration,episode_reward_mean\n1,nan\n2,{last}\n"
        write(tmp_path / parent / "seed0", progress_csv=table)
    assert [values(each.run)[2] for each in imported(tmp_path)] == [5, 7]


def test_a_trial_whose_run_was_deleted_is_imported_anew(tmp_path):
    write(tmp_path, result_json=lines(result(1)))
    (first,) = imported(tmp_path)
    Run.objects.update(is_deleted=True)
    (second,) = imported(tmp_path)
    assert (second.run != first.run, second.added) == (True, 1)


def test_a_params_json_that_comes_later_is_taken(tmp_path, api):
    folder, results = tmp_path / "trial", [result(n, trial_id="a") for n in (1, 2)]
    write(folder, result_json=lines(*results))
    (first,) = imported(folder)
    params = {"env": "Maze", "clip_param": 0.1, "seed": 4}
    write(folder, params_json=json.dumps(params))
    (second,) = imported(folder)
    assert (second.run, second.news) == (first.run, "its settings were updated")
    run = Run.objects.get()
    assert (run.algorithm, run.env, run.seed, run.job.spec) == ("PPO", "Maze", 4, run.spec)
    assert "There is none" not in " ".join(run.imported.notes)
    assert api.get("/api/v1/runs?q=clip_param%3D0.1").json()["results"]

    write(tmp_path / "older", result_json=lines(results[0]), params_json='{"env": "Other"}')
    write(tmp_path / "without", result_json=lines(*results))
    assert {(each.run, each.news) for each in imported(tmp_path)} == {(run.pk, "nothing new")}
    assert Run.objects.get().env == "Maze"


def test_a_run_is_dated_by_its_first_iteration(tmp_path):
    first = result(1, timestamp=1_541_809_092, time_this_iter_s=12)
    write(tmp_path, result_json=lines(first, result(2)))
    imported(tmp_path)
    assert Run.objects.get().created_at == datetime(2018, 11, 10, 0, 18, tzinfo=UTC)


def reported(api, token, *results, name="mine"):
    about = {"token": token * 32, "name": name, "algorithm": "PPO", "config": "{}"}
    reply = api.post("/api/v1/ingest/register", about, content_type="application/json")
    sent = (iteration(each["training_iteration"], each, return_mean=9) for each in results)
    return report(Run.objects.get(pk=reply.json()["run"]), *sent)


def test_a_reported_trial_is_not_imported_again_but_gets_what_it_could_not_send(tmp_path, api):
    results = [result(1), result(2), result(3, 4, done=True)]
    run = reported(api, "a", *results[:2])
    write(tmp_path, result_json=lines(*results))
    (while_live,) = imported(tmp_path)
    assert (while_live.run, while_live.news) == (run.pk, "its script is still reporting it")
    report(run, events.Ended(state="stopped"))
    assert [imported(tmp_path)[0].added for _ in range(2)] == [1, 0]
    assert (values(run.pk), Run.objects.get().state) == ({1: 9, 2: 9, 3: 4}, "finished")


def test_a_run_whose_script_sent_no_result_and_is_gone_is_known_by_its_name(tmp_path, api):
    run = reported(api, "a", name="mine: PPO_Maze_0ed13_00001_1_lr=0.1")
    Job.objects.update(heard_at=datetime(2026, 1, 1, tzinfo=UTC))
    write(tmp_path, result_json=lines(result(1, 4, trial_id="0ed13_00001", done=True)))
    assert [(each.run, each.added) for each in imported(tmp_path)] == [(run.pk, 1)]
    assert (values(run.pk), Run.objects.get().state) == ({1: 4}, "finished")
    assert imported(tmp_path)[0].news == "its script has reported it"


def test_a_trial_that_reported_from_two_starts_adds_nothing(tmp_path, api):
    results = [result(1), result(2), result(3)]
    runs = [reported(api, "a", results[0]), reported(api, "b", *results[1:])]
    for run in runs:
        report(run, events.Ended(state="finished"))
    write(tmp_path, result_json=lines(*results, result(3, done=True)))
    assert (imported(tmp_path)[0].added, Run.objects.count()) == (0, 2)


def test_a_return_that_is_nan_does_not_agree_with_a_number(tmp_path):
    for parent, rest in (("a", "2,5\n"), ("b", "2,nan\n3,nan\n")):
        table = f"training_iteration,episode_reward_mean\n1,nan\n{rest}"
        write(tmp_path / parent / "seed0", progress_csv=table)
    assert [each.added for each in imported(tmp_path)] == [2, 3]


def test_a_trial_that_a_spreadsheet_rounded_is_known_by_its_id(tmp_path):
    for name, mean in (("exact", 22 / 7), ("rounded", 3.142857143)):
        write(tmp_path / name, result_json=lines(result(1, mean, trial_id="a1b2c_00000")))
    assert [each.added for each in imported(tmp_path)] == [1, 0]


def test_an_edited_params_json_makes_no_second_run(tmp_path):
    for params in ('{"lr": 0.1}', '{"lr": 0.1, "gamma": 0.5}'):
        write(tmp_path / "PPO_a", result_json=lines(result(1)), params_json=params)
        imported(tmp_path)
    assert Run.objects.get().spec["config"]["training"]["gamma"] == 0.5


def test_a_last_row_that_says_total_is_left_out(tmp_path):
    write(tmp_path, progress_csv="training_iteration,episode_reward_mean\n1,5\n2,7\nTotal,12\n")
    assert values(imported(tmp_path)[0].run) == {1: 5, 2: 7}
