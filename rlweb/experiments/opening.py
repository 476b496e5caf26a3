"""Opens the editor on the preset, run, checkpoint, sweep or package that its address names."""

from typing import Any

from django.core.exceptions import BadRequest
from django.http import HttpRequest, QueryDict

from rlweb.accounts.access import project_in, project_to_plan_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import changeable_by
from rlweb.experiments import selectors
from rlweb.experiments.editor_page import EditorPage, posted_id
from rlweb.runs.selectors.checkpoints import checkpoint_or_404
from rlweb.runs.selectors.cloning import spec_to_repeat
from rlweb.runs.selectors.resuming import edited, fork_spec, fresh_spec
from rlweb.runs.selectors.runs import run_or_404
from rlweb.sweeps.models import Sweep
from rlweb.sweeps.selectors import sweep_or_404
from trainer.algorithms import ALGORITHMS, DEFAULT_ALGORITHM
from trainer.spec import yaml_io
from trainer.spec.paths import spec_from
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import ALGORITHM

_ORIGINS = ("fork", "run", "saved", "preset", "sweep", "package", "algorithm")
PARAMETERS = (*_ORIGINS, "file", "weights", "changes", "tab", "project")


def opened(request: HttpRequest) -> EditorPage:
    """Raises Conflict for a run that no spec can train again."""
    query, user = request.GET, user_of(request)
    origin = _origin_in(query)
    source: selectors.Source | Sweep | None = None
    start = None
    if origin == "fork":
        start = checkpoint_or_404(request, posted_id(query["fork"]))
    elif origin == "sweep":
        source = sweep_or_404(request, posted_id(query["sweep"]))
    elif origin == "package":
        source = selectors.start_in_package(user, query["package"], query.get("file"))
    elif origin != "algorithm":
        source = selectors.source_or_404(user, f"{origin}-{query[origin]}")
    cloned = run_or_404(request, posted_id(query["run"])) if origin == "run" else None
    if start:
        data = fork_spec(start)
    elif cloned:
        data = fresh_spec(cloned) if query.get("changes") else spec_to_repeat(cloned)
    else:
        data = source.spec if source else _blank(query)
    if query.get("changes"):
        data = _with_changes(data, query["changes"])

    home = source.project if source and source.project in changeable_by(user) else None
    project = project_in(request) or home
    # A fork stays in its parent's project, so a clone that goes elsewhere cannot be one.
    if cloned and cloned.project == project and not query.get("weights"):
        start = cloned.forked_from
    page = EditorPage(
        project_to_plan_in(user, start.run.project if start else project),
        preset=query.get("saved", ""),
        fork=str(start.pk) if start else "",
        start=start,
        cloned=cloned,
    )
    try:
        page.open(query.get("tab", "forms"), data)
    except SpecError:  # A package's file may have a shape that has no place in the forms.
        page.open("yaml", data)
    return page


def _with_changes(data: Any, text: str) -> dict[str, Any]:
    """Lays a part of a spec over the draft, as a finding's fix does. Raises BadRequest."""
    try:
        if isinstance(data, dict) and isinstance(changes := yaml_io.read(text), dict):
            return edited(data, changes)
    except (yaml_io.Unreadable, SpecError) as error:
        raise BadRequest(f"changes: {error}") from None
    raise BadRequest("changes must be a part of a spec.")


def _origin_in(query: QueryDict) -> str:
    """Returns the one parameter that says where the draft comes from. Raises BadRequest."""
    given = [name for name in _ORIGINS if query.get(name)]
    if len(given) > 1:
        raise BadRequest(f"A draft has one origin, and this names {' and '.join(given)}.")
    if query.get("file") and given != ["package"]:
        raise BadRequest("file names a file in a package, and needs package.")
    if query.get("weights") and (given != ["run"] or query["weights"] != "fresh"):
        raise BadRequest("weights can only be fresh, for the clone of a run.")
    return given[0] if given else "algorithm"


def _blank(query: QueryDict) -> dict[str, object]:
    try:
        adapter = ALGORITHMS[ALGORITHM.clean(query.get("algorithm") or DEFAULT_ALGORITHM)]
    except ValueError as error:
        raise BadRequest(f"algorithm: {error}") from None
    return spec_from({"algorithm": adapter.name, **adapter.start})
