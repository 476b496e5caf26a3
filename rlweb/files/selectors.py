"""Finds files, and gives each a name that no other in its list has."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath

from django.db.models import Count, Max, Q, QuerySet
from django.shortcuts import get_object_or_404

from rlweb.accounts.access import AnyRequest
from rlweb.accounts.authentication import user_of
from rlweb.files.models import File, Omission
from rlweb.runs.models import LIVE, Job, Run
from rlweb.runs.selectors.runs import runs_of
from rlweb.scripts.models import Script
from rlweb.scripts.selectors import scripts_of


@dataclass(frozen=True)
class Holder:
    """A run, with the folder of the script that trained it, if any; or a script by itself."""

    run: Run | None
    script_jobs: list[int]
    label: str

    @classmethod
    def of(cls, subject: Run | Script) -> "Holder":
        if isinstance(subject, Script):
            return cls(None, [subject.job_id], f"script-{subject.pk}")
        parents = subject.jobs.exclude(parent=None).values_list("parent", flat=True)
        return cls(subject, list(set(parents)), f"run-{subject.pk}")

    @property
    def _rows(self) -> Q:
        shared = Q(run=None, job__in=self.script_jobs)
        return shared | Q(run=self.run) if self.run else shared

    @property
    def files(self) -> QuerySet[File]:
        return File.objects.filter(self._rows)

    @property
    def omissions(self) -> list[Omission]:
        found = Omission.objects.filter(self._rows).order_by("pk")
        return [omission for omission in found if omission.paths]

    @property
    def is_live(self) -> bool:
        """Whether more may come. A script may write on after its run has ended."""
        scripts = Job.objects.filter(pk__in=self.script_jobs, state__in=LIVE)
        return bool(self.run and self.run.is_live) or scripts.exists()

    def version(self) -> list[object]:
        """Returns what changes whenever the page's list would."""
        outdated = Count("pk", filter=Q(is_outdated=True))
        stored = self.files.aggregate(count=Count("pk"), at=Max("stored_at"), outdated=outdated)
        return [*stored.values(), *map(str, self.omissions), self.is_live]


def file_or_404(request: AnyRequest, pk: int) -> File:
    user = user_of(request)
    visible = Q(run__in=runs_of(user)) | Q(run=None, job__script__in=scripts_of(user))
    return get_object_or_404(File.objects.filter(visible), pk=pk)


def by_name(files: Iterable[File]) -> dict[str, File]:
    """Returns the files in the order of their names, with each copy of a path under its own.

    The latest job's largest has the path itself, and others `notes (2).csv`. An exact copy is left
    out. So is an empty copy of what the job wrote to elsewhere: the environment that a job checks
    opens its log on one node, though only those on other nodes may step.
    """
    ranked = sorted(files, key=lambda f: (f.run_id is None, -f.job_id, -f.size, f.pk))
    written = {(file.job_id, file.path) for file in ranked if file.size}
    ranked = [file for file in ranked if file.size or (file.job_id, file.path) not in written]
    folders = {path[:at] for path in {f.path for f in ranked} for at in _slashes_in(path)}
    taken = folders | {file.path for file in ranked}
    named: dict[str, File] = {}
    contents = set()
    for file in ranked:
        if (file.path, file.sha256) in contents:
            continue
        contents.add((file.path, file.sha256))
        name = file.path
        if name in named or name in folders:
            path = PurePosixPath(name)
            numbered = (str(path.with_name(f"{path.stem} ({n}){path.suffix}")) for n in count(2))
            name = next(other for other in numbered if other not in taken)
            taken.add(name)
        named[name] = file
    return dict(sorted(named.items(), key=lambda item: _natural_order(item[0])))


def _slashes_in(path: str) -> list[int]:
    return [at for at, character in enumerate(path) if character == "/"]


def _natural_order(name: str) -> tuple[str, str]:
    """Puts a folder's own files before its folders', and `2.png` before `10.png`."""
    parent, _, last = re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), name).rpartition("/")
    stem, _, extension = last.rpartition(".")
    return parent.casefold(), f"{stem or last}\0{extension}".casefold()
