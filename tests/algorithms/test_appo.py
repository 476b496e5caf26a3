"""APPO's warnings on the settings of a circular buffer that is not in use."""

import pytest

from tests.builders import spec
from trainer.spec.validation.checking import check

SIZE = "training.circular_buffer_num_batches"
ONLY_SPACES = "With no such buffer, it only spaces the target network's updates."


@pytest.mark.parametrize(
    ("policy", "is_on", "expected"),
    [
        ("rllib", True, None),
        ("rllib", False, [ONLY_SPACES]),
        ("drop_oldest", True, [ONLY_SPACES]),
    ],
)
def test_the_buffers_size_gets_a_warning_where_there_is_no_buffer(policy, is_on, expected):
    training = {"circular_buffer_num_batches": 7, "use_circular_buffer": is_on}
    data = spec("APPO", training=training) | {"learner_queue": {"policy": policy}}
    assert check(data).problems.warnings.get(SIZE) == expected
