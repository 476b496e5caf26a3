"""What a block shows, once its runs have been read."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import orjson
from django.template.loader import render_to_string

from rlweb.accounts.models import Project, User
from rlweb.artifacts.store import store
from rlweb.reports.document import BlockError
from rlweb.runs.models import Run
from rlweb.runs.selectors.runs import runs_of


@dataclass(frozen=True)
class File:
    """A stored file, or a slice of one. Its methods raise FileNotFoundError."""

    key: str
    content_type: str
    url: str
    offset: int = 0
    length: int | None = None

    def size(self) -> int:
        return store().size(self.key) if self.length is None else self.length

    def read(self) -> bytes:
        return store().read_part(self.key, self.offset, self.size())


@dataclass(frozen=True)
class Figure:
    html: str
    data: str = "null"
    """What its chart draws, as JSON."""
    files: Mapping[str, File] = field(default_factory=dict)
    projects: Collection[int] = ()
    """The projects whose runs it shows."""
    is_live: bool = False
    error: str = ""

    @classmethod
    def of(cls, template: str, context: dict[str, Any], data: Any = None, **rest: Any) -> "Figure":
        html = render_to_string(f"reports/blocks/{template}.html", context | {"in_report": True})
        return cls(html, orjson.dumps(data, option=orjson.OPT_SERIALIZE_NUMPY).decode(), **rest)


@dataclass(frozen=True)
class Reading:
    """Who reads a block, and the project of the report that holds it."""

    user: User
    project: Project

    def run(self, pk: int) -> Run:
        if run := runs_of(self.user).prefetch_related("jobs").filter(pk=pk).first():
            return run
        raise gone(f"Run {pk}")


def gone(what: str) -> BlockError:
    """The message does not say which, since that would tell of another project's runs."""
    return BlockError(f"{what} is gone: deleted, or not yours to see.")
