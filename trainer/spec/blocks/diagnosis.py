"""A spec's `diagnosis`."""

from trainer.spec.fields.catalog import Setting, by_path
from trainer.spec.fields.value_types import Boolean

MEASURE, RANDOM_BASELINE = "diagnosis.measure", "diagnosis.random_baseline"
SETTINGS = by_path(
    Setting(
        MEASURE,
        Boolean(),
        True,
        "Measure entropy, KL, explained variance and more on a sample of the learner's batches.",
        first=True,
    ),
    Setting(
        RANDOM_BASELINE,
        Boolean(),
        True,
        "Before training, build the environment once more and play it at random for a moment.",
        first=True,
    ),
)
