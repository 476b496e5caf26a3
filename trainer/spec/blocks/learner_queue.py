"""A spec's `learner_queue`."""

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Choice, Number

POLICY, SIZE = "learner_queue.policy", "learner_queue.size"
DROP_OLDEST, DEFAULT_SIZE = "drop_oldest", 3
SETTINGS = by_path(
    Setting(
        POLICY,
        Choice(("rllib", DROP_OLDEST)),
        "rllib",
        "With drop_oldest, the learner takes the oldest batch first, and a full queue drops "
        "its oldest. With rllib, IMPALA makes sampling wait, and APPO draws batches at random.",
        first=True,
    ),
    Setting(
        SIZE,
        Number(1, 1000, whole=True),
        DEFAULT_SIZE,
        "How many batches wait, with drop_oldest or for external simulators.",
        first=True,
    ),
)
