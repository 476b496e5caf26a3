"""Makes a queued run of each Algorithm that a script is about to build."""

from collections.abc import Sequence
from dataclasses import replace

from django.conf import settings
from django.db import transaction

from rlweb.accounts import audit
from rlweb.accounts.services import digest
from rlweb.cluster import selectors as cluster
from rlweb.cluster.fit import find_placement, shortfall
from rlweb.cluster.placement import Holding, Node, free_resources_of
from rlweb.cluster.shrinking import changes_that_fit
from rlweb.runs.models import LIVE, Job, Run, State
from rlweb.runs.selectors import quotas
from rlweb.runs.services import lifecycle, setting_values
from rlweb.scripts.models import Script
from rlweb.web.errors import Conflict
from trainer.report.events import AlgorithmRequest
from trainer.spec import yaml_io
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import Demand, demand_of
from trainer.spec.fields.field_overrides import MAX_SEED
from trainer.spec.model import Spec
from trainer.spec.paths import spec_from


@transaction.atomic
def add_run(script: Script, request: AlgorithmRequest) -> Run:
    """Returns the Algorithm's run. Raises Conflict if the Algorithm may never be built."""
    parent = Job.objects.select_for_update().get(pk=script.job_id)
    if known := Run.objects.filter(jobs__token_digest=digest(request.token)).first():
        return known  # The reply was lost, and the request has come again.
    if parent.state not in (State.STARTING, State.RUNNING):
        raise Conflict("The script has been asked to stop.")
    built = BuiltConfig.model_validate(request.built)
    live = parent.children.filter(state__in=LIVE)
    siblings = [job for job in live if job.options.get("process") == request.process]
    nodes = cluster.nodes()
    demand = _needed(Demand.from_data(request.demand), siblings, nodes)
    _require_fit(script, built, demand, siblings, nodes)
    run = _new_run(script, built)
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
        **demand.to_data(),
    )
    lifecycle.nudge()
    return run


def _new_run(script: Script, built: BuiltConfig) -> Run:
    number = script.job.children.values("run").distinct().count() + 1
    name = script.name if number == 1 else f"{script.name[:110]} ({number})"
    data = script.job.spec | {"name": name, "algorithm": built.algorithm}
    spec = Spec(data, built=built)
    seed = spec.get("debugging.seed")
    run = Run.objects.create(
        project=script.project,
        owner=script.owner,
        name=name,
        spec=spec.to_data(),
        built=built.model_dump(),
        snapshot=script.job.snapshot,
        algorithm=built.algorithm,
        env=str(spec.env)[:200],
        seed=seed if isinstance(seed, int) and 0 <= seed <= MAX_SEED else 0,
    )
    setting_values.index(run)
    audit.note(script.owner, "launched", run.label, script.project)
    return run


def _needed(asked: Demand, siblings: Sequence[Job], nodes: Sequence[Node]) -> Demand:
    """Returns what an Algorithm in a script's own process is to wait for.

    Ray reserves no CPU for that process. rlweb counts one, once, unless only that keeps it from
    fitting: what trains by itself must train here.
    """
    asked = replace(asked, strategy="PACK")
    if not siblings and find_placement(asked, free_resources_of(nodes)):
        return asked
    main, *others = asked.bundles
    rest = {name: amount for name, amount in main.resources.items() if name != "CPU"}
    kept = [replace(main, resources=rest)] if rest and not siblings else []
    return replace(asked, bundles=(*kept, *others))


def _require_fit(
    script: Script, built: BuiltConfig, demand: Demand, siblings: Sequence[Job], nodes: list[Node]
) -> None:
    if reasons := quotas.reasons_over_limit(script.project, quotas.needs_of(demand)):
        raise Conflict(" ".join(quotas.refusals_for(reasons)))
    if settings.RAY_AUTOSCALES:
        return
    if reasons := shortfall(demand, free_resources_of(nodes)):
        raise Conflict(" ".join([*quotas.refusals_for(reasons), _set_that_fits(built, nodes)]))
    held = [
        Holding("", bundle.role, node, bundle.resources)
        for job in siblings
        for bundle, node in zip(job.demand.everything, job.nodes, strict=False)
    ]
    if reasons := shortfall(demand, free_resources_of(nodes, held)):
        raise Conflict(
            f"It can never fit beside the script's earlier Algorithms. {'. '.join(reasons)}. "
            "Call stop() on those that the script is done with."
        )


def _set_that_fits(built: BuiltConfig, nodes: Sequence[Node]) -> str:
    """Returns a sentence with the `--set` options that make a config fit, if any do."""
    spec = Spec(spec_from(built.values) | {"algorithm": built.algorithm})
    try:
        changes = changes_that_fit(spec, demand_of(spec), free_resources_of(nodes))[0]
    except Exception:  # There is none, or RLlib refuses these values without the script's code.
        return ""
    options = (f"--set {path}={yaml_io.write_inline(value)}" for path, value in changes.items())
    return f"It fits with {' '.join(options)}"
