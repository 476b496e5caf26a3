"""The few statements that each report of a job needs, without the ORM's work of building them.

The ORM takes longer to build such a query than the database takes to run it. Use the ORM
everywhere else. A `where` is SQL with a `%s` for each value, and never holds a caller's text.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models

M = TypeVar("M", bound=models.Model)

MAX_PARAMETERS = 900
"""SQLite limits the variables of a statement."""


def select(
    model: type[models.Model], fields: tuple[str, ...], where: str, values: Sequence[Any]
) -> list[tuple[Any, ...]]:
    """Returns the fields as the database has them, so JSON is still text."""
    return _execute(f"SELECT {_columns(model, fields)} FROM {_table(model)} WHERE {where}", values)


def count(model: type[models.Model], where: str, values: Sequence[Any]) -> int:
    return _execute(f"SELECT COUNT(*) FROM {_table(model)} WHERE {where}", values)[0][0]


def find(
    model: type[M], field: str, value: Any, fields: tuple[str, ...], *, lock: bool = False
) -> M | None:
    """Returns the instance with this value in a unique field.

    As with `only`, a field that is not among `fields` is read when it is first used.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    names, converted = _reading(model, fields)
    locking = " FOR UPDATE" if lock and connection.features.has_select_for_update else ""
    for row in select(model, names, f"{_columns(model, (field,))} = %s{locking}", [value]):
        values = list(row)
        for index, column in converted:
            for convert in _converters(column, connection):
                values[index] = convert(values[index], column, connection)
        return model.from_db(DEFAULT_DB_ALIAS, names, values)
    return None


def update(instance: models.Model, fields: tuple[str, ...]) -> None:
    """Stores these fields of an instance."""
    connection, model = connections[DEFAULT_DB_ALIAS], type(instance)
    values = [
        field.get_db_prep_save(getattr(instance, field.attname), connection)
        for field in _fields(model, fields)
    ]
    changes = ", ".join(f'"{field.column}" = %s' for field in _fields(model, fields))
    _execute(f"UPDATE {_table(model)} SET {changes} WHERE id = %s", [*values, instance.pk])


def insert(
    model: type[models.Model],
    fields: tuple[str, ...],
    rows: Sequence[Sequence[Any]],
    on_conflict: str = "",
) -> list[int]:
    """Stores rows of values that the database takes as they are. Returns their ids, in order."""
    start = f"INSERT INTO {_table(model)} ({_columns(model, fields)}) VALUES"
    one_row, size = f"({placeholders(fields)})", MAX_PARAMETERS // len(fields)
    ids: list[int] = []
    for first in range(0, len(rows), size):
        some = rows[first : first + size]
        sql = f"{start} {', '.join([one_row] * len(some))} {on_conflict} RETURNING id"
        ids += sorted(pk for (pk,) in _execute(sql, list(chain.from_iterable(some))))
    return ids


def placeholders(values: Sequence[Any]) -> str:
    return ", ".join(["%s"] * len(values))


def _execute(sql: str, values: Sequence[Any]) -> list[tuple[Any, ...]]:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchall() if cursor.description else []


def _table(model: type[models.Model]) -> str:
    return f'"{model._meta.db_table}"'


@cache
def _fields(model: type[models.Model], names: tuple[str, ...]) -> list[Any]:
    return [model._meta.get_field(name) for name in names]


@cache
def _columns(model: type[models.Model], names: tuple[str, ...]) -> str:
    return ", ".join(f'"{field.column}"' for field in _fields(model, names))


@cache
def _reading(
    model: type[models.Model], names: tuple[str, ...]
) -> tuple[tuple[str, ...], list[tuple[int, Any]]]:
    """Returns the fields' names in the model's order, and the columns that need converting."""
    connection, wanted = connections[DEFAULT_DB_ALIAS], _fields(model, ("id", *names))
    fields = [field for field in model._meta.concrete_fields if field in wanted]
    columns = enumerate(field.get_col(model._meta.db_table) for field in fields)
    converted = [(index, column) for index, column in columns if _converters(column, connection)]
    return tuple(field.attname for field in fields), converted


def _converters(column: Any, connection: Any) -> list[Any]:
    return connection.ops.get_db_converters(column) + column.get_db_converters(connection)
