import pytest

from rlweb.datasets.models import DataSet
from rlweb.datasets.selectors import registered
from tests import recordings
from tests.builders import spec
from trainer.spec.validation.checking import check


def add(client, path):
    return client.post("/admin/library/dataset/add/", {"name": "demos", "path": path})


def errors(env):
    data = spec("BC", env, offline_data={"input_": "demos", "dataset_num_iters_per_learner": 1})
    return check(data, registered()).problems.errors


def test_an_administrator_registers_a_data_set_and_specs_are_held_against_it(signed_in, settings):
    add(signed_in, recordings.write_steps(settings.DATA_DIR / "demos.parquet", episodes=1))
    assert DataSet.objects.values_list("path", "rows").get()[0] == "demos.parquet"
    assert errors("CartPole-v1") == {}
    assert "observations of 4 numbers" in errors("Acrobot-v1")["offline_data.input_"][0]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("missing", "There is nothing at"),
        ("text", "cannot be read as Parquet"),
        ("empty", "holds no"),
    ],
)
def test_a_path_with_no_parquet_is_refused(signed_in, tmp_path, name, words):
    (tmp_path / "text").write_text("obs,actions")
    (tmp_path / "empty").mkdir()
    assert words in add(signed_in, tmp_path / name).text
    assert not DataSet.objects.exists()
