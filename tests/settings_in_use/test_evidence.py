"""Each setting on offer is seen to change training, or is found read in RLlib's source."""

import ast
import importlib
import inspect
import textwrap
from functools import cache

import pytest

from tests.settings_in_use.cases import CASES, COVERED
from tests.settings_in_use.readers import FOR_USER_CODE, READERS
from trainer.algorithms import ALGORITHMS
from trainer.spec.fields import field_overrides
from trainer.spec.fields.catalog import EVALUATION, PER_MODULE, settings_of
from trainer.spec.fields.value_types import Always


@cache
def functions_in(owner):
    tree = ast.parse(textwrap.dedent(inspect.getsource(owner)))
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]


def names_read_by(reader, algorithm):
    place, name = reader.split(":")
    if place == "self":
        lineage = ALGORITHMS[algorithm].new_config().algo_class.__mro__
        owners = [cls for cls in lineage if cls.__module__.startswith("ray.rllib.algorithms")]
        if name == "training_step":  # No algorithm calls the one that it overrides.
            name = "_training_step_new_api_stack" if ALGORITHMS[algorithm].off_policy else name
            owners = [next(cls for cls in owners if name in vars(cls))]
    else:
        is_whole = place.startswith(("ray.", "trainer."))
        owners = [importlib.import_module(place if is_whole else f"ray.rllib.{place}")]
    functions = [node for owner in owners for node in functions_in(owner) if node.name == name]
    return {
        node.attr if isinstance(node, ast.Attribute) else node.value
        for function in functions
        for node in ast.walk(function)
        if isinstance(node, ast.Attribute | ast.Constant)
    }


def without_evidence(algorithm):
    missing = []
    for path, setting in settings_of(algorithm).items():
        is_trained_with = path in CASES or path in (EVALUATION, PER_MODULE, *FOR_USER_CODE)
        if setting.ignored or is_trained_with or isinstance(setting.kind, Always):
            continue
        argument = path.split(".")[1]
        attribute = field_overrides.ATTRIBUTES.get(path, argument)
        if argument not in READERS or attribute not in names_read_by(READERS[argument], algorithm):
            missing.append(path)
    return missing


@pytest.mark.parametrize("algorithm", COVERED)
def test_each_setting_on_offer_has_a_case_or_a_reader(algorithm):
    assert without_evidence(algorithm) == []


def test_a_setting_with_neither_or_with_a_reader_that_does_not_read_it_is_noticed(monkeypatch):
    monkeypatch.delitem(CASES, "training.gamma")
    monkeypatch.setitem(READERS, "log_level", "self:step")
    assert without_evidence("PPO") == ["training.gamma", "debugging.log_level"]
