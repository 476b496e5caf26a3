"""A user's callbacks, which log each kind of media. Each item says where it comes from."""

import secrets

import numpy as np
from ray.rllib.callbacks.callbacks import RLlibCallback


class EachKind(RLlibCallback):
    """A runner's pixels and numbers are all ten times its index."""

    def on_sample_end(self, *, env_runner, metrics_logger, **_):
        def log(name, value):
            metrics_logger.log_value(name, value, reduce="item_series")

        level = 10 * env_runner.worker_index
        log("frame", np.full((8, 12, 3), level, np.uint8))
        log("film", np.full((1, 5, 3, 8, 12), level, np.uint8))
        log("note", f"runner {env_runner.worker_index} {secrets.token_hex(8)}")
        log("speeds", [level] * 3)
        log("odd", 1j)
        metrics_logger.log_value("wait", level, reduce="percentiles")

    def on_train_result(self, *, metrics_logger, result, **_):
        number = result["training_iteration"]
        metrics_logger.log_value("summary", f"after {number}", reduce="item")
        metrics_logger.log_value("marks", number, reduce="item_series")
        result["added"] = np.full((4, 4, 1), number, np.uint8)
