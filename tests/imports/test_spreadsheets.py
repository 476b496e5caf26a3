"""Results as spreadsheets and Windows save them."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.imports.finding import find
from tests.files import zipped
from tests.imports.folders import lines, result, values, write
from trainer.conversion.results import BadTrial
from trainer.conversion.trials import Trial

HEADER = "training_iteration;timesteps_total;episode_reward_mean;done"
NEW_NAMES = [
    "env_runners/episode_return_mean",
    "env_runners/episode_reward_mean",
    "env_runner_results/episode_return_mean",
    "evaluation/env_runners/episode_return_mean",
    "env_runners/num_env_steps_sampled_lifetime",
]


@pytest.mark.parametrize(
    "table",
    [
        f"{HEADER}\n1;4000;-0,5;FALSE\n2;8000;1234,25;TRUE\n",
        f"{HEADER}\n1;4.000;-5,0E-01;FALSE\n2;8.000;1.234,25;TRUE\n",
        f"{HEADER}\n1;4\u202f000;-0,5;FALSE\n2;8\xa0000;1 234,25;TRUE\n",
        f"{HEADER}\n1;4,000;-0.5;False\n2;8,000;1,234.25;True\n",
        f"{HEADER}\n1;4000;\N{MINUS SIGN}0.5;False\n2;8000;1234.25;True\n",
        f"sep=;\r\n{HEADER}\r\n1;4000;-0,5;False\r\n2;8000;1234,25;True\r\n",
        f"Sweep 3, second try;;;\n\n{HEADER}\n1;4000;-0.5;False\n2;8000;1234.25;True\n",
        f"{HEADER.replace('_', ' ').title()}\n1;4000;-0.5;False\n2;8000;1234.25;True\n",
        f"{HEADER.upper()}\n1;4000;-0.5;False\n2;8000;1234.25;True\n",
        f"{HEADER.replace('episode_r', 'Episode_R')}\n1;4000;-0.5;False\n2;8000;1234.25;True\n",
        f'{HEADER.replace(";", ",")}\n1,4000,"-0,5",False\n2,8000,"1234,25",True\n',
    ],
)
def test_a_progress_csv_reads_the_same_however_it_was_saved(tmp_path, table):
    (tmp_path / "Progress.CSV").write_bytes(table.encode())
    (trial,) = find(tmp_path)
    found = [(each.env_steps, each.metrics["return_mean"]) for each in trial.iterations()]
    assert (found, trial.is_done) == ([(4000, -0.5), (8000, 1234.25)], True)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (
            "1;4,000;1;False",
            "Line 3 of progress.csv has 4,000 under timesteps_total: it could",
        ),
        ("1;4.000;0,5;False\n2;8000;0.5;False", "it could be 4 or 4000"),
    ],
)
def test_a_number_that_could_be_either_of_two_is_named(tmp_path, rows, words):
    write(tmp_path, progress_csv=f"A title\n{HEADER}\n{rows}\n")
    with pytest.raises(BadTrial, match=words):
        list(Trial(tmp_path).iterations())


@pytest.mark.parametrize("name", NEW_NAMES)
@pytest.mark.parametrize("file", ["result_json", "progress_csv"])
def test_an_unreadable_return_is_named_under_each_of_its_names(tmp_path, name, file):
    text = f"training_iteration,{name}\n1,oops\n"
    nested = "oops"
    for key in reversed(name.split("/")):
        nested = {key: nested}
    write(tmp_path, **{file: text if file == "progress_csv" else lines(result(1) | nested)})
    with pytest.raises(BadTrial, match=f"has oops under {name}: no plain number"):
        list(Trial(tmp_path).iterations())


@pytest.mark.parametrize("cell", ["#DIV/0!", "1.5 s", "lost"])
def test_another_unreadable_number_is_left_out_with_a_note(tmp_path, cell):
    rows = ["training_iteration,episode_reward_mean,loss,phase", "1,1,2,warm", f"2,1,{cell},warm"]
    write(tmp_path, progress_csv="\n".join(rows))
    trial = Trial(tmp_path)
    assert [each.metrics.get("loss") for each in trial.iterations()] == [2, None]
    (note,) = trial.notes
    assert note.startswith(f"Line 3 of progress.csv has {cell} under loss: no plain number.")


def test_a_return_that_json_holds_as_text_is_read(tmp_path):
    write(tmp_path, result_json=lines(result(1, "2.5"), result(2, "null")))
    assert [each.metrics.get("return_mean") for each in Trial(tmp_path).iterations()] == [2.5, None]


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_any_numbers_read_back_with_either_decimal_mark(tmp_path_factory, numbers, separator, mark):
    numbers = [*numbers, 0.5]
    rows = [(at, repr(number).replace(".", mark)) for at, number in enumerate(numbers, start=1)]
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    writer.writerows([("training_iteration", "loss"), *rows])
    write(folder := tmp_path_factory.mktemp("trial"), progress_csv=text.getvalue())
    assert [each.metrics["loss"] for each in Trial(folder).iterations()] == numbers


def test_a_zip_with_backslashes_is_imported(api):
    files = {
        "results\\": "",
        "results\\PPO_a\\result.json": lines(result(1, 3)),
        "results\\PPO_a\\params.json": '{"env": "Maze"}',
    }
    (pk,) = api.post("/api/v1/imports", zipped(files), content_type="application/zip").json()[
        "runs"
    ]
    run = api.get(f"/api/v1/runs/{pk}").json()
    assert (run["name"], run["spec"]["config"]["environment"], values(pk)) == (
        "PPO_a",
        {"env": "Maze"},
        {1: 3},
    )
