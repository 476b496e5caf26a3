import csv
import io
import json
import math

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from hypothesis import given
from hypothesis import strategies as st

from rlweb.metrics.selectors import names_of
from rlweb.runs.models import Run
from tests.files import zipped
from tests.imports.folders import imported, lines, result, values, write
from trainer.conversion.results import BadTrial
from trainer.conversion.trials import Trial

pytestmark = pytest.mark.django_db


def test_real_results_import_to_their_values_and_their_pages_open(samples, signed_in):
    expected = json.loads((samples / "expected.json").read_text())["results"]
    outcomes = imported(samples / "results")
    assert [(each.trial, each.error) for each in outcomes] == [
        (name, "") for name in sorted(expected)
    ]
    for each in outcomes:
        wanted, run, returns = expected[each.trial], Run.objects.get(pk=each.run), values(each.run)
        finite = list(filter(math.isfinite, returns.values()))
        evaluated = list(filter(math.isfinite, values(each.run, "evaluation_return_mean").values()))
        modules = [
            n.partition("/")[2] for n in names_of(run).values() if n.startswith("module_return")
        ]
        found = {
            "iterations": len(returns),
            "first_training_iteration": min(returns),
            "last_training_iteration": run.iteration,
            "return_last": run.return_mean,
            "return_max": run.best_return,
            "return_nan_rows": len(returns) - len(finite),
            "env_steps_last": run.env_steps,
            "policies_with_return": modules,
        }
        assert found == {key: wanted[key] for key in found}
        figures = wanted["evaluation_return"] or {"finite_points": 0}
        assert len(evaluated) == figures["finite_points"]
        assert not evaluated or (evaluated[-1], max(evaluated)) == (figures["last"], figures["max"])
        for page in (
            "",
            "/charts",
            "/status",
            "/episodes",
            "/matchups",
            "/replays",
            "/resume",
            "/pipeline",
        ):
            assert signed_in.get(f"/runs/{run.pk}{page}").status_code < 400, page
        for page in (
            f"/runs/new/edit?run={run.pk}",
            f"/diff?a=run-{run.pk}&b=run-{outcomes[0].run}",
            f"/api/v1/runs/{run.pk}",
            f"/api/v1/runs/{run.pk}/spec?format=py",
        ):
            assert signed_in.get(page).status_code < 500, page
    exported = b"".join(signed_in.get(f"/api/v1/runs/{outcomes[0].run}/metrics").streaming_content)
    cells = [
        row["evaluation_return_mean"] for row in csv.DictReader(io.StringIO(exported.decode()))
    ]
    assert [cell for cell in cells if cell not in ("", "nan")][4:] == ["19.01972452535593"]
    assert [each.added for each in imported(samples / "results")] == [0] * len(expected)


def test_importing_again_adds_only_what_is_new_wherever_the_folder_has_gone(tmp_path):
    params = '{"env": "CartPole-v1", "lr": 0.01, "num_sgd_iter": 3}'
    write(tmp_path / "a/PPO_x", result_json=lines(result(1)) + '{"training_it', params_json=params)
    (first,) = imported(tmp_path / "a")
    write(tmp_path / "b/moved", result_json=lines(result(1), result(2, 5), result(2, 5, done=True)))
    (tmp_path / "b/moved/checkpoint_000002").mkdir()
    (second,) = imported(tmp_path / "b")
    assert (second.run, second.added, values(first.run, axis="env_steps")) == (
        first.run,
        1,
        {10: 1, 20: 5},
    )
    run = Run.objects.get()
    assert (run.algorithm, run.env, run.spec["config"]["training"]) == (
        "PPO",
        "CartPole-v1",
        {"lr": 0.01, "num_epochs": 3},
    )
    assert run.imported.checkpoints == ["checkpoint_000002"]


def test_what_no_spec_can_hold_still_tells_trials_apart(tmp_path, signed_in):
    for began, (name, depth) in enumerate([("PPO_a", 2), ("PPO_b", 3), ("Mine_c", 2)]):
        model = {"custom_model": f"<Net at 0x{began}f>", "custom_model_config": {"depth": depth}}
        params = {"env": "Maze", "seed": 7, "lr": 0.1, "model": model, "callbacks": "a token"}
        results = lines(result(1, began=began))
        write(tmp_path / name, result_json=results, params_json=json.dumps(params))
    mine, *_ = imported(tmp_path)
    paths = signed_in.get("/compare?q=algorithm%3DPPO").context["paths"]
    assert paths == ["params.model.custom_model_config.depth"]
    (found,) = signed_in.get("/api/v1/runs?q=params.lr%3D0.1+algorithm!%3DPPO").json()["results"]
    assert Run.objects.values_list("pk", "env", "seed").get(pk=found["id"]) == (mine.run, "Maze", 7)
    assert b"a token" not in b"".join(signed_in.get("/api/v1/metrics").streaming_content)


def test_a_trial_with_an_error_has_failed_unless_it_was_recovered(tmp_path, signed_in):
    write(tmp_path, result_json=lines(result(1)), error_txt="Failure # 1")
    run = Run.objects.get(pk=imported(tmp_path)[0].run)
    assert (run.state, "error.txt" in signed_in.get(run.get_absolute_url()).text) == (
        "failed",
        True,
    )
    write(tmp_path, result_json=lines(result(1)) + '{"cut' + lines(result(2), result(3, done=True)))
    assert list(values(imported(tmp_path)[0].run)) == [1, 3]
    assert Run.objects.get().state == "finished"
    assert "Line 2 of result.json is not JSON" in Run.objects.get().imported.notes[0]


def test_a_restored_trials_repeated_iterations_supersede_the_first(tmp_path):
    again = (result(number, 9, began=100) for number in (2, 3))
    write(tmp_path, result_json=lines(*(result(number) for number in (1, 2, 3, 4)), *again))
    (outcome,) = imported(tmp_path)
    assert (outcome.added, values(outcome.run)) == (6, {1: 1, 2: 9, 3: 9})


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"result_json": "oops\n"}, "Line 1 of result.json is not JSON"),
        ({"result_json": ""}, "never finished an iteration"),
        ({"result_json": '{"loss": 1}\n'}, "no training_iteration"),
        ({"progress_csv": "iteration,x\n1,2\n"}, "must name training_iteration"),
        ({"progress_csv": "training_iteration;x\n1;2,500\n"}, "it could be 2.5 or 2500"),
        ({"progress_csv": "training_iteration,x\n1\n2,3\n"}, "Line 2 of progress.csv has fewer"),
    ],
)
def test_one_bad_trial_is_reported_and_the_rest_go_in(tmp_path, files, words):
    write(tmp_path / "bad", **files)
    write(
        tmp_path / "good",
        result_json="",
        progress_csv="\ufefftraining_iteration,episode_reward_mean\r\r\n1,0\r\r\n",
    )
    bad, good = imported(tmp_path)
    assert (words in bad.error, values(good.run), Run.objects.count()) == (True, {1: 0}, 1)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_a_spreadsheets_separator_and_totals_change_nothing(tmp_path, separator):
    rows = ['"episode_reward_mean",training_iteration', "5,1", "6.5,2", "7,3", "18.5,6"]
    write(tmp_path, progress_csv="\n".join(rows).replace(",", separator))
    assert values(imported(tmp_path)[0].run) == {1: 5, 2: 6.5, 3: 7}
    assert "row of totals" in Run.objects.get().imported.notes[0]


def test_a_zip_goes_in_by_the_page_and_by_rest(signed_in):
    archive = zipped(
        {"results/DQN_a/result.json": lines(result(1)).encode(), "results/b/result.json": b"?\n"}
    )
    page = signed_in.post("/runs/import", {"zip": SimpleUploadedFile("all.zip", archive)})
    said = [json.loads(line) for line in page.streaming_content]
    assert [(each["trial"], each["added"], each["of"]) for each in said] == [
        ("DQN_a", 1, 2),
        ("b", 0, 2),
    ]
    reply = signed_in.post("/api/v1/imports", archive, content_type="application/zip").json()
    assert (reply["runs"], reply["failures"][0]["trial"]) == ([said[0]["run"]], "b")
    flat = zipped({"result.json": lines(result(1, began=5)).encode()})
    assert signed_in.post("/api/v1/imports", flat, content_type="application/zip").json()["runs"]
    refused = signed_in.post("/api/v1/imports", b"text", content_type="application/zip")
    assert "cannot be read as a zip" in refused.json()["errors"]["zip"][0]
    assert (
        signed_in.post(
            f"/api/v1/runs/{said[0]['run']}/resume", content_type="application/json"
        ).status_code
        == 409
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("trial")


@given(st.lists(st.floats(), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n", "\r\r\n"]))
def test_any_numbers_read_back_from_csv(folder, numbers, ending):
    rows = [f'{at},"[1,{ending}2]",{value!r}' for at, value in enumerate(numbers, start=1)]
    write(folder, progress_csv=ending.join(["training_iteration,hist,loss", *rows]))
    assert [repr(each.metrics["loss"]) for each in Trial(folder).iterations()] == list(
        map(repr, numbers)
    )


@given(st.text('1,.e-"\n\r\0naif', max_size=30))
def test_any_csv_is_read_or_refused(folder, text):
    write(folder, progress_csv=f"training_iteration,timesteps_total,time_total_s\n{text}")
    try:
        found = list(Trial(folder).iterations())
    except BadTrial:
        return
    assert all(each.iteration >= 1 for each in found)
