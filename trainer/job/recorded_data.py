"""Gives RLlib a data set that the job has downloaded from rlweb, on whichever node it runs."""

from typing import IO

import pyarrow
import pyarrow.parquet
import ray.data
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.offline.offline_data import OfflineData

from trainer.user_code import CodeError

_BLOCK_ROWS = 4096

_received: dict[str, IO[bytes]] = {}
"""By the `input_` that stands for each. A config cannot hold them, as checkpoints hold it."""


def use(config: AlgorithmConfig, files: dict[str, IO[bytes]]) -> None:
    """Has an Algorithm that this process builds read these files, in place of those paths."""
    if own := config.offline_data_class:
        raise CodeError(f"{own.__name__} reads files, so it needs a data set that is registered.")
    _received.update(files)
    config.offline_data(offline_data_class=RecordedData)


class RecordedData(OfflineData):
    """Puts the rows into Ray's object store, since Ray Data's readers may run on any node."""

    def __init__(self, config: AlgorithmConfig) -> None:
        if config.input_ not in _received:
            super().__init__(config)
            return
        # RLlib's constructor always reads something, so it is given one row that needs no file.
        blank = config.copy(copy_frozen=False)
        blank.input_, blank.input_read_method, blank.input_read_method_kwargs = (
            [""],
            "from_items",
            {},
        )
        super().__init__(blank)
        self.config = config
        blocks = pyarrow.parquet.ParquetFile(_received[config.input_]).iter_batches(_BLOCK_ROWS)
        self.data = ray.data.from_arrow([pyarrow.Table.from_batches([rows]) for rows in blocks])
