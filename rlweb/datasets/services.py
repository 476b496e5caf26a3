from typing import Any

import numpy as np
from django.conf import settings
from django.core.exceptions import ValidationError

from rlweb.artifacts.store import DATASETS
from rlweb.datafolder import with_home
from rlweb.datasets.models import DataSet


def register(name: str, path: str) -> DataSet:
    """Registers a data set, or gives a known name its new path. Raises ValidationError."""
    dataset = DataSet.objects.filter(name=name).first() or DataSet(name=name)
    if dataset.recording:
        raise ValidationError({"name": "A recorded data set has this name. Choose another."})
    dataset.path = path
    dataset.clean_fields(exclude=["columns", "project", "recording"])
    read_columns(dataset)
    dataset.save()
    return dataset


def read_columns(dataset: DataSet) -> None:
    """Reads a data set's columns and row count, so that checking a spec need not open it."""
    import pyarrow
    import pyarrow.dataset

    location = (settings.DATA_DIR / with_home(dataset.path)).resolve()
    if location.is_relative_to(settings.DATA_DIR / DATASETS):
        raise ValidationError({"path": "rlweb keeps recorded data sets there. Register a copy."})
    try:
        files = pyarrow.dataset.dataset(location, format="parquet")
        dataset.rows = files.count_rows()
        first = files.head(1).to_pylist()
    except FileNotFoundError:
        raise ValidationError({"path": f"There is nothing at {location}."}) from None
    except (OSError, pyarrow.ArrowException) as error:
        raise ValidationError({"path": f"It cannot be read as Parquet: {error}"}) from None
    if not first:
        raise ValidationError({"path": f"{location} holds no Parquet file with a row in it."})
    dataset.columns = {name: _size(value) for name, value in first[0].items()}
    inside = location.is_relative_to(settings.DATA_DIR)
    dataset.path = str(location.relative_to(settings.DATA_DIR) if inside else location)


def _size(value: Any) -> int | None:
    """Returns how many numbers a list holds, or None: text or bytes may hold a packed array."""
    return int(np.array(value, dtype=object).size) if isinstance(value, list) else None
