import inspect

import pytest
from ray.rllib.algorithms import AlgorithmConfig

from trainer.algorithms import ALGORITHMS
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fields import field_overrides, renames, unavailable
from trainer.spec.fields.catalog import GROUPS, refused_in, settings_of, value_in
from trainer.spec.fields.value_types import Always, Yaml
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from


def test_signatures_are_merged_along_the_class_hierarchy():
    appo = settings_of("APPO")
    assert {"training.gamma", "training.vtrace", "training.clip_param"} <= appo.keys()
    assert "training.clip_param" not in settings_of("DQN")


def test_defaults_are_each_algorithms_own():
    assert settings_of("PPO")["training.lr"].default == 5e-05
    assert settings_of("IMPALA")["training.lr"].default == 0.0005
    assert settings_of("PPO")["rl_module.model_config.vf_share_layers"].default is False


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_live_setting_has_help_and_takes_its_own_default(algorithm):
    live = [each for each in settings_of(algorithm).values() if not each.ignored]
    assert [each.path for each in live if not each.help] == []
    for each in live:
        assert each.kind.clean(each.kind.show(each.default)) == each.default, each.path


def test_our_tables_name_only_arguments_that_exist():
    known = {path for name in ALGORITHMS for path in (*settings_of(name), *refused_in(name))}
    ours = {
        *field_overrides.KINDS,
        *field_overrides.HELP,
        *unavailable.IGNORED,
        *unavailable.REFUSED,
    }
    assert ours - known == set()
    assert set(renames.RENAMES.values()) - known - set(GROUPS) == set()


def test_the_sections_are_all_of_rllibs():
    returning_self = {
        name
        for name, method in vars(AlgorithmConfig).items()
        if inspect.isfunction(method) and "NotProvided" in str(inspect.signature(method))
    }
    assert returning_self == set(field_overrides.SECTIONS)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_live_argument_is_editable_or_has_a_reason_why_not(algorithm):
    config, settings = ALGORITHMS[algorithm].new_config(), settings_of(algorithm)
    live = {
        f"{section}.{name}"
        for cls in type(config).__mro__
        for section in field_overrides.SECTIONS.keys() & vars(cls).keys()
        for name, each in inspect.signature(vars(cls)[section]).parameters.items()
        if name not in ("self", "kwargs") and each.default != -1
    }
    assert len(live) > 200
    assert live - settings.keys() - refused_in(algorithm).keys() - set(GROUPS) == set()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_no_argument_of_an_algorithm_on_offer_is_left_as_unchecked_yaml(algorithm):
    """One that a new release of RLlib brings may take code, so someone has to look at it."""
    settings = settings_of(algorithm).values()
    assert [setting.path for setting in settings if isinstance(setting.kind, Yaml)] == []


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_editable_setting_is_stored_where_it_is_read_back(algorithm):
    for path, setting in settings_of(algorithm).items():
        if not setting.ignored and isinstance(setting.default, bool | int | float):
            other = (
                not setting.default if isinstance(setting.default, bool) else setting.default + 1
            )
            if not isinstance(setting.kind, Always) and path != "offline_data.input_read_episodes":
                spec = Spec(spec_from({"algorithm": algorithm, path: other}))
                assert value_in(algorithm_config(spec), path) == other, path
