"""A spec's `fast_path`, which is one switch and not a block of them."""

from trainer.spec.fields.catalog import Setting
from trainer.spec.fields.value_types import Boolean

FAST_PATH = "fast_path"
SETTING = Setting(FAST_PATH, Boolean(), True, "Whether a job may replace RLlib's slow parts.")
