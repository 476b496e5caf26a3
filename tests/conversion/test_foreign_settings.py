import pytest

from tests.spec.test_other_algorithms import PAIRS, only_in
from trainer.algorithms import OFFERED
from trainer.conversion import files
from trainer.spec import yaml_io
from trainer.spec.paths import spec_from


@pytest.mark.parametrize(("before", "after"), [pair for pair in PAIRS if pair[1] in OFFERED])
def test_another_algorithms_setting_is_left_out_and_not_taken_for_a_typo(before, after):
    config = {"env": "CartPole-v1"}
    plain = files.convert(yaml_io.write(config), after, "")[0].spec
    for setting in only_in(before, after):
        if ".prioritized_replay" in setting.path:  # Old keys, which are converted for any buffer.
            continue
        given = spec_from({setting.path: 1234})["config"][setting.section]
        converted = files.convert(yaml_io.write(config | given), after, "")[0]
        assert converted.spec == plain, setting.path
        assert not [note for note in converted.notes if "Did you mean" in note.message]
