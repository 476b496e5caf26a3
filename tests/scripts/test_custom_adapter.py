"""Only the user's own code can have the custom algorithm."""

import pytest
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.ppo import PPO

from tests.builders import spec
from trainer.algorithms import adapter_of_class
from trainer.conversion import dumps
from trainer.conversion.files import convert
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import check


def test_a_class_gets_the_adapter_of_its_nearest_base_even_if_it_is_called_custom():
    assert adapter_of_class(type("Custom", (PPO,), {})).name == "PPO"
    assert adapter_of_class(type("Mine", (Algorithm,), {})).name == "Custom"


@pytest.mark.parametrize("name", ["Custom", "custom"])
def test_a_spec_with_no_source_cannot_name_it(name):
    assert list(check(spec(name)).problems.errors) == ["algorithm"]


def test_the_editor_does_not_offer_it(signed_in, two_cpus):
    for path in ("/runs/new", "/runs/new/edit?algorithm=PPO"):
        assert "Custom<" not in "".join(signed_in.get(path).text.split())
    assert "algorithm=Custom" not in signed_in.get("/runs/new").text


def test_the_converter_neither_takes_it_nor_reads_it_from_a_folders_name():
    with pytest.raises(SpecError, match="not on offer"):
        convert('{"run": "Custom", "env": "CartPole-v1"}', "")
    assert "algorithm" not in dumps.read(b'{"env": "CartPole-v1"}', "Custom_env_0", []).spec
