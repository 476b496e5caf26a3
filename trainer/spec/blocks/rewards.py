"""A spec's `rewards`."""

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Number
from trainer.spec.observations import REWARD_SCALE

SETTINGS = by_path(
    Setting(
        REWARD_SCALE,
        Number(0, above=True),
        1,
        "A factor on the rewards that the learner sees. Returns keep the true rewards.",
        first=True,
    ),
)
