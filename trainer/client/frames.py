"""Turns the server's replies into frames. pandas is slow to import, so each function does that."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def from_parquet(content: bytes) -> pd.DataFrame:
    """Of the server's formats, only Parquet keeps both infinities and each column's type."""
    import pandas as pd

    return pd.read_parquet(io.BytesIO(content))


def from_rows(rows: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(rows), columns=list(columns) or None)


def by_run(rows: Mapping[int, Mapping[str, Any]], columns: Sequence[str] = ()) -> pd.DataFrame:
    return from_rows(list(rows.values()), columns).set_axis(list(rows)).rename_axis("run")


def stacked(tables: Mapping[int, pd.DataFrame], columns: Sequence[str] = ()) -> pd.DataFrame:
    """Returns the runs' tables as one, led by the column `run`. `columns` are for an empty one."""
    import pandas as pd

    if not tables:
        return pd.DataFrame(columns=["run", *columns])
    # A user's own metric may be called `run` too.
    frame = pd.concat(tables, names=["run", None]).rename(columns={"run": "metrics/run"})
    return frame.copy().reset_index(level="run").reset_index(drop=True)


def differing_first(frame: pd.DataFrame) -> pd.DataFrame:
    differs = frame.nunique(dropna=False) > 1
    return frame[sorted(frame.columns, key=lambda name: not differs[name])]


def of_bands(bands: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    import pandas as pd

    numbers = ["x", "centre", "low", "high"]
    columns = ["group", "env", "metric", *numbers, "seeds"]
    tables = [pd.DataFrame({name: band[name] for name in columns}) for band in bands]
    types = {**dict.fromkeys(numbers, float), "seeds": int}
    return pd.concat([table.astype(types) for table in tables], ignore_index=True)
