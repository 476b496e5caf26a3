import pytest

from trainer.spec import table
from trainer.spec.algorithms import ALGORITHMS
from trainer.spec.catalog import settings_of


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


def test_our_tables_name_only_settings_that_exist():
    known = {path for algorithm in ALGORITHMS for path in settings_of(algorithm)}
    assert {*table.KINDS, *table.HELP, *table.OLD_STACK} - known == set()
