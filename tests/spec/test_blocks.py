"""A block's one declaration gives it its paths, its checking and its form."""

import pytest

from rlweb.experiments.editor import Editor
from tests.builders import spec
from trainer.spec.blocks.registry import BLOCKS, RUN_BLOCKS
from trainer.spec.paths import changed, spec_from, values_of
from trainer.spec.validation.checking import check


def each_of(blocks):
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.key)


@each_of(BLOCKS)
def test_its_values_nest_under_its_key_and_come_back_by_path(block):
    values = dict.fromkeys(block.settings, 1)
    assert list(spec_from(values)) == [block.key]
    assert values_of(spec_from(values)) == values


@each_of(RUN_BLOCKS)
def test_each_of_its_values_is_checked_and_an_unknown_one_is_refused(block):
    wrong = dict.fromkeys([*block.settings, f"{block.key}.nonsense"], ((),))
    assert wrong.keys() <= check(changed(spec(), wrong)).problems.errors.keys()


@each_of(BLOCKS)
def test_the_editor_has_its_form(block):
    form = next(form for form in Editor.from_spec(spec()).forms if form.prefix == block.key)
    assert form.title == block.title
    assert [setting.path for setting in form.settings.values()] == list(block.settings)
