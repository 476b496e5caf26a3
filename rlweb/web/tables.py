"""Rows as CSV, JSON Lines or Parquet, streamed a batch at a time."""

import csv
import io
import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.http import StreamingHttpResponse
from django.utils.text import slugify
from drf_spectacular.types import OpenApiTypes
from rest_framework import serializers

from rlweb.web.rest import finite

_ROW_GROUP_BYTES, _ARRAY_BYTES = 8 * 2**20, 500
"""Parquet's writer holds notes on each row group until the end, so they must not be many."""


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, type]
    """Each is int, float, bool or str. A column of str may hold numbers too."""
    batches: Iterable[Sequence[Mapping[str, Any]]]
    """A missing value has no key in its row."""


def as_csv(table: Table) -> Iterator[bytes]:
    """Yields the table as CSV.

    A missing value is an empty cell. NaN and infinity are `nan`, `inf` and `-inf`.
    """
    yield _csv([list(map(_cell, table.columns))])
    text_columns = [
        index for index, kind in enumerate(table.columns.values()) if kind in (str, bool)
    ]
    for rows in table.batches:
        cells = [[row.get(name, "") for name in table.columns] for row in rows]
        for index, row in itertools.product(text_columns, cells):
            row[index] = _cell(row[index])
        yield _csv(cells)


def _cell(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    # A spreadsheet would run a cell that begins like this as a formula.
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def _csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def as_json_lines(table: Table) -> Iterator[bytes]:
    """Yields the table as JSON Lines. A missing value has no key. NaN and infinity are null."""
    for rows in table.batches:
        lines = (
            {name: _strict(row[name]) for name in table.columns if name in row} for row in rows
        )
        yield "".join(json.dumps(line) + "\n" for line in lines).encode()


def _strict(value: Any) -> Any:
    return finite(value) if isinstance(value, float) else value


def as_parquet(table: Table) -> Iterator[bytes]:
    """Yields the table as Parquet. A missing value is null. NaN and infinity are themselves."""
    import pyarrow
    import pyarrow.parquet

    types = {int: "int64", float: "float64", bool: "bool", str: "string"}
    schema = pyarrow.schema([(name, types[kind]) for name, kind in table.columns.items()])
    texts = [name for name, kind in table.columns.items() if kind is str]
    written = io.BytesIO()  # The writer counts its own position, so this can be emptied.
    with pyarrow.parquet.ParquetWriter(written, schema) as writer:
        held = []
        size = 0
        for rows in filter(None, table.batches):
            held.append(pyarrow.Table.from_pylist(_with_texts(rows, texts), schema))
            size += held[-1].nbytes + _ARRAY_BYTES * len(schema)
            if size > _ROW_GROUP_BYTES:
                writer.write_table(pyarrow.concat_tables(held))
                held = []
                size = 0
                yield written.getvalue()
                written.seek(0)
                written.truncate()
        if held:
            writer.write_table(pyarrow.concat_tables(held))
    yield written.getvalue()


def _with_texts(rows: Sequence[Mapping[str, Any]], names: list[str]) -> list[dict[str, Any]]:
    """Returns the rows with the named columns as text, since a Parquet column has one type."""
    return [
        {**row, **{name: str(row[name]) for name in names if row.get(name) is not None}}
        for row in rows
    ]


@dataclass(frozen=True)
class Format:
    content_type: str
    write: Callable[[Table], Iterator[bytes]]


FORMATS = {
    "csv": Format("text/csv; charset=utf-8", as_csv),
    "jsonl": Format("application/jsonl", as_json_lines),
    "parquet": Format("application/vnd.apache.parquet", as_parquet),
}
REPLIES = {
    (200, file_format.content_type.partition(";")[0]): OpenApiTypes.BINARY
    for file_format in FORMATS.values()
}
"""The OpenAPI responses of a route that answers with `response`."""


def format_field(*further: str) -> serializers.ChoiceField:
    formats = [*FORMATS, *further]
    expected = {"invalid_choice": f"Expected {' or '.join(formats)}."}
    return serializers.ChoiceField(formats, default="csv", error_messages=expected)


class FormatQuery(serializers.Serializer[Any]):
    format = format_field()


def response(table: Table, extension: str, name: str) -> StreamingHttpResponse:
    file_format = FORMATS[extension]
    return download(file_format.write(table), file_format.content_type, name, extension)


def download(
    pieces: Iterator[bytes], content_type: str, name: str, extension: str
) -> StreamingHttpResponse:
    return StreamingHttpResponse(
        pieces,
        content_type=content_type,
        headers={"Content-Disposition": f'attachment; filename="{slugify(name)}.{extension}"'},
    )
