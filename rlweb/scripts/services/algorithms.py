"""Makes a queued run of each Algorithm that a script is about to build."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from rlweb.accounts import audit
from rlweb.accounts.services import digest
from rlweb.cluster import selectors as cluster
from rlweb.cluster.fit import find_placement, shortfall
from rlweb.cluster.placement import Node, free_resources_of, total
from rlweb.cluster.shrinking import changes_that_fit
from rlweb.packages.reported import read_built, read_demand
from rlweb.packages.services import note_source
from rlweb.runs.models import LIVE, Job, Run, State
from rlweb.runs.selectors import planning, quotas
from rlweb.runs.services import actions, lifecycle, setting_values
from rlweb.scripts.models import Script
from rlweb.web.errors import Conflict
from trainer.report.calls import AlgorithmRequest
from trainer.spec import yaml_io
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import Demand, demand_of
from trainer.spec.model import Spec


@transaction.atomic
def add_run(script: Script, request: AlgorithmRequest) -> Run:
    """Returns the Algorithm's run. Raises Conflict if the Algorithm may never be built."""
    parent = Job.objects.select_for_update().get(pk=script.job_id)
    if known := Run.objects.filter(jobs__token_digest=digest(request.token)).first():
        return known  # The reply was lost, and the request has come again.
    if parent.state not in (State.STARTING, State.RUNNING):
        raise Conflict("The script has been asked to stop.")
    built = read_built(request.built)
    siblings = live_in(script, request.process)
    nodes = cluster.nodes()
    demand = _needed(read_demand(request.demand), siblings, nodes)
    require_fit(script, built, demand, siblings, nodes)
    if parent.snapshot and not (parent.spec.get("config") or parent.children.exists()):
        # The first Algorithm is what a reading of the script would find.
        note_source(parent.snapshot, parent.parsed_spec, request.built, request.demand)
    run = new_run(script, built)
    Job.objects.create(
        run=run,
        parent=parent,
        spec=run.spec,
        built=run.built,
        snapshot=run.snapshot,
        options={"process": request.process},
        token_digest=digest(request.token),
        queued_at=parent.queued_at,  # It has its script's place, so none that waits blocks it.
        priority=parent.priority,
        heard_at=timezone.now(),
        **demand.to_data(),
    )
    lifecycle.nudge()
    return run


def live_in(script: Script, process: str) -> list[Job]:
    """Returns the live jobs of the Algorithms in one of the script's processes."""
    live = script.job.children.filter(state__in=LIVE).only("parent", "options")
    ids = [job.pk for job in live if job.process == process]
    return list(Job.objects.filter(pk__in=ids).order_by("pk"))


def new_run(script: Script, built: BuiltConfig, name: str = "") -> Run:
    """Makes a run, by default named after its script."""
    if not name:
        number = script.job.children.values("run").distinct().count() + 1
        name = script.name if number == 1 else f"{script.name[:110]} ({number})"
    run = Run.objects.create(
        project=script.project,
        owner=script.owner,
        name=name,
        snapshot=script.job.snapshot,
        **run_fields(script.job.spec | {"name": name, "algorithm": built.algorithm}, built),
    )
    setting_values.index(run)
    audit.note(script.owner, "launched", run.label, script.project)
    return run


def run_fields(data: dict[str, Any], built: BuiltConfig) -> dict[str, Any]:
    """Returns the fields of a run that follow from its spec and from what its code built."""
    spec = Spec(data, built=built)
    return {"spec": spec.to_data(), "built": built.model_dump(), **actions.columns_of(spec, 0)}


def _needed(asked: Demand, siblings: Sequence[Job], nodes: Sequence[Node]) -> Demand:
    """Returns what an Algorithm in a script's own process is to wait for.

    Ray reserves no CPU for that process. rlweb counts one, once, unless only that keeps it from
    fitting: what trains by itself must train here. The process's Algorithms share its GPUs too.
    """
    asked = replace(asked, strategy="PACK")
    if not asked.bundles or (not siblings and find_placement(asked, free_resources_of(nodes))):
        return asked
    main, *others = asked.bundles
    bundles = (bundle for job in siblings for bundle in job.demand.bundles)
    shared = total(bundle.resources for bundle in bundles if bundle.role == main.role)
    lacking = {name: amount - shared.get(name, 0) for name, amount in main.resources.items()}
    rest = {name: amount for name, amount in lacking.items() if name != "CPU" and amount > 0}
    kept = [replace(main, resources=rest)] if rest else []
    return replace(asked, bundles=(*kept, *others))


def require_fit(
    script: Script, built: BuiltConfig, demand: Demand, siblings: Sequence[Job], nodes: list[Node]
) -> None:
    """Raises Conflict if no wait would make room. The siblings stay for as long as it waits."""
    needs = quotas.needs_of(demand)
    if reasons := quotas.reasons_over_limit(script.project, needs):
        raise Conflict(" ".join(quotas.refusals_for(reasons)))
    if not settings.RAY_AUTOSCALES and (reasons := shortfall(demand, free_resources_of(nodes))):
        raise Conflict(
            " ".join([*quotas.refusals_for(reasons), _set_that_fits(built, nodes)]).strip()
        )
    reasons = quotas.reasons_over_limit(script.project, needs, quotas.needs_of_all(siblings))
    if not settings.RAY_AUTOSCALES:
        reasons += shortfall(demand, free_resources_of(nodes, planning.holdings_of(siblings)))
    if reasons:
        raise Conflict(
            f"It can never fit beside the script's earlier Algorithms. {'. '.join(reasons)}. "
            "Call stop() on those that the script is done with."
        )


def _set_that_fits(built: BuiltConfig, nodes: Sequence[Node]) -> str:
    """Returns a sentence with the `--set` options that make a config fit, if any do."""
    spec = Spec({"algorithm": built.algorithm}, built=built)
    demand, free = demand_of(spec), free_resources_of(nodes)
    if find_placement(demand, free):  # The script asks Tune for more than its config needs.
        return ""
    changes = next(iter(changes_that_fit(spec, demand, free)), {})
    options = (f"--set {path}={yaml_io.write_inline(value)}" for path, value in changes.items())
    return f"It fits with {' '.join(options)}" if changes else ""
