"""The unusual environments among the samples train, each to its right result."""

import json
from pathlib import Path

import pytest

from tests.installation import with_own_ray
from trainer.spec import yaml_io
from trainer.user_code import FOLDER_PREFIX

pytestmark = pytest.mark.ray

RETURNS = {
    "discrete-start-action": {5},
    "scalar-box": {5},
    "channels-first": {5},
    "multidiscrete-2d-observation": {5},
    "array-reward": {5},
    "tictactoe-lstm": {0},
    "agent-steps-absent-agent": {5, 10},
}


@pytest.fixture(scope="module")
def trained(samples, tmp_path_factory):
    """Each folder lies where it is, behind a link that is named as a package is."""
    links, specs, packages = tmp_path_factory.mktemp("links"), {}, {}
    for number, name in enumerate(RETURNS):
        folder = samples / "faults" / name
        specs[name] = yaml_io.read((folder / "spec.yaml").read_text())
        packages[name] = str(links / f"{FOLDER_PREFIX}{number}")
        Path(packages[name]).symlink_to(folder)
    request = {"specs": specs, "datasets": {}, "packages": packages}
    (links / "request.json").write_text(json.dumps(request))
    unwritten = {"PYTHONDONTWRITEBYTECODE": "1"}
    return with_own_ray(["-m", "tests.job.training"], links / "request.json", environment=unwritten)


@pytest.mark.parametrize("name", RETURNS)
def test_a_sample_trains_to_its_right_return(trained, name):
    assert "error" not in trained[name], trained[name]["error"]
    assert {episode["total_return"] for episode in trained[name]["episodes"]} == RETURNS[name]


def test_the_image_with_its_channels_first_meets_a_cnn(trained):
    assert [16, 3, 4, 4] in trained["channels-first"]["layers"]["default_policy"].values()
