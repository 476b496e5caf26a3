"""Plans a spec: its problems, its bundles, and whether they fit.

The editor, REST and `rlweb plan` all use this.
"""

import enum
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from django.conf import settings

from rlweb.accounts.models import Project
from rlweb.accounts.selectors import seen_by_all
from rlweb.cluster import selectors as cluster
from rlweb.cluster.drawing import Drawing, draw
from rlweb.cluster.fit import find_placement, shortfall
from rlweb.cluster.placement import Holding, Node, free_resources_of, total
from rlweb.cluster.shrinking import changes_that_fit
from rlweb.datasets.selectors import registered
from rlweb.packages.models import Package
from rlweb.packages.selectors import Stored, snapshot_in
from rlweb.runs.models import ON_CLUSTER, QUEUE_ORDER, Checkpoint, Job, State
from rlweb.runs.selectors import quotas, resuming, warm_start
from rlweb.runs.selectors.changes import spec_at
from rlweb.runs.selectors.checkpoints import UNTRUSTED
from rlweb.web.errors import InvalidInput
from trainer.spec import sweeping
from trainer.spec.blocks import stopping
from trainer.spec.blocks.code import PACKAGE
from trainer.spec.fields import field_overrides
from trainer.spec.model import Spec
from trainer.spec.paths import changed, describe
from trainer.spec.problems import Changes, Problems, SpecError
from trainer.spec.validation.checking import Checked, check
from trainer.spec.validation.forking import check_fork
from trainer.spec.validation.metrics import can_log
from trainer.spec.validation.packages import Packages
from trainer.spec.validation.random_play import RandomPlayWarnings

WAITS_FOR_NODES = "Waiting for nodes: the cluster is now too small for it."
"""Begins the reason of a queued job that others pass."""


class Verdict(enum.StrEnum):
    NOW = "now"
    LATER = "later"
    NEVER = "never"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Plan:
    checked: Checked
    nodes: Sequence[Node]
    holdings: Sequence[Holding] = ()
    queued: Sequence[str] = ()
    """The names of the runs that are already waiting."""
    sweep: sweeping.Sweep | None = None
    """The spec's sweep, if any. The plan is then of its first run, or of one that cannot fit."""
    beyond_limit: Sequence[str] = ()
    """Why it is more than its project may ever hold."""
    packages: Packages | None = None
    """What the spec was checked against."""

    @property
    def is_unread(self) -> bool:
        """Whether the bundles are unknown, because no job has yet read the spec's source."""
        return self.checked.spec is not None and self.checked.spec.is_unread

    @cached_property
    def reasons(self) -> list[str]:
        """Returns why the bundles can never fit, or an empty list if they can."""
        return shortfall(self.checked.demand, free_resources_of(self.nodes)) or list(
            self.beyond_limit
        )

    @property
    def fits(self) -> bool:
        return bool(self.checked.demand.bundles) and not self.reasons

    @cached_property
    def _placement_now(self) -> list[str] | None:
        return find_placement(self.checked.demand, free_resources_of(self.nodes, self.holdings))

    @cached_property
    def placement(self) -> list[str]:
        """Returns the node of each bundle: now if they fit now, else on the idle cluster."""
        return (
            self._placement_now
            or find_placement(self.checked.demand, free_resources_of(self.nodes))
            or []
        )

    @property
    def verdict(self) -> Verdict:
        if self.is_unread:
            return Verdict.UNKNOWN
        if not self.fits:
            return Verdict.NEVER
        return Verdict.NOW if self._placement_now and not self.queued else Verdict.LATER

    @property
    def waits_for(self) -> list[str]:
        if self.verdict != Verdict.LATER:
            return []
        return [*holders_of([] if self._placement_now else self.holdings), *self.queued]

    @property
    def headline(self) -> str:
        return {
            Verdict.NOW: "Fits now.",
            Verdict.LATER: "Fits once other work ends.",
            Verdict.NEVER: "Can never fit.",
            Verdict.UNKNOWN: "Its bundles are not known until its source has been read.",
        }[self.verdict]

    @property
    def explanation(self) -> str:
        if self.verdict == Verdict.LATER:
            return f"It waits for {_first_few(self.waits_for)}."
        return " ".join(f"{reason}." for reason in self.reasons)

    @property
    def summary(self) -> str:
        return f"{self.headline} {self.explanation}".strip()

    @cached_property
    def fix(self) -> Changes:
        """Returns the smallest change that fits, with whatever must then change to stay valid."""
        spec = self.checked.spec
        if spec is None or self.reasons == list(self.beyond_limit) or not self.reasons:
            return {}

        def fixes_for_new_errors(changes: Changes) -> list[Changes]:
            """Returns the fix for each error that the changes would bring about."""
            problems = check(changed(spec.data, changes), packages=self.packages).problems
            new = (path for path in problems.errors if path not in self.checked.problems.errors)
            return [problems.fixes.get(path, {}) for path in new]

        for changes in changes_that_fit(spec, self.checked.demand, free_resources_of(self.nodes)):
            fixes = [
                other_fix
                for other_fix in fixes_for_new_errors(changes)
                if "mapping" not in other_fix
            ]
            whole = changes | {
                path: value for other_fix in fixes for path, value in other_fix.items()
            }
            if not fixes or not fixes_for_new_errors(whole):
                return whole
        return {}

    @property
    def needs(self) -> dict[str, float]:
        return total(bundle.resources for bundle in self.checked.demand.everything)

    @property
    def capacity(self) -> dict[str, float]:
        """Returns how much the cluster has of each resource that the spec needs."""
        has = total(node.resources for node in self.nodes)
        return {name: has.get(name, 0) for name in self.needs}

    def node_of(self, index: int) -> str:
        labels = (
            node.label for node in self.nodes if self.placement and node.id == self.placement[index]
        )
        return next(labels, "")

    def drawings(self) -> list[Drawing]:
        """Draws the nodes, first those that it would use.

        Its bundles are marked with their numbers.
        """
        pairs = zip(self.checked.demand.everything, self.placement, strict=False)
        count = len(self.checked.demand.bundles)
        planned = [
            Holding(str(index) if index < count else "+", bundle.role, node, bundle.resources)
            for index, (bundle, node) in enumerate(pairs)
        ]
        nodes = sorted(self.nodes, key=lambda node: node.id not in self.placement)
        return draw(nodes, self.holdings if self._placement_now else (), planned)

    def strategies(self) -> dict[str, int]:
        """Returns how many nodes the bundles would take under each strategy, or 0 for no fit."""
        demands = {
            name: replace(self.checked.demand, strategy=name) for name in field_overrides.STRATEGIES
        }
        now = free_resources_of(self.nodes, self.holdings)
        idle = free_resources_of(self.nodes)
        return {
            name: len(set(find_placement(demand, now) or find_placement(demand, idle) or ()))
            for name, demand in demands.items()
        }

    def to_data(self) -> dict[str, Any]:
        return {
            **self.checked.demand.to_data(),
            "fits": None if self.is_unread else self.fits,
            "reasons": self.reasons,
            "verdict": self.verdict.value,
            "waits_for": self.waits_for,
            "nodes": self.placement,
            "fix": self.fix,
            "warnings": self.checked.problems.warnings,
            "runs": self.sweep.runs if self.sweep else 1,
        }


def plan(
    data: Any,
    nodes: Sequence[Node] | None = None,
    packages: Packages | None = None,
    fork_of: Checkpoint | None = None,
    project: Project | None = None,
) -> Plan:
    """Plans a spec against the cluster as it is now, or against the given nodes, taken as idle.

    With no project, as for a command on the server, it may use any code and has no limit.
    """
    # A fork's critic has learnt already, and its observations cannot change.
    random_play = None if fork_of else RandomPlayWarnings()
    idle = plan_if_idle(data, nodes, packages, fork_of, project, random_play)
    if nodes:
        return idle
    queued = Job.objects.filter(state=State.QUEUED, is_held=False).select_related("run")
    queued = queued.exclude(reason__startswith=WAITS_FOR_NODES)
    named = queued.only("kind", "bundles", "run__name", "run__project")
    public = seen_by_all()
    waiting = [_label(job, public) for job in named.order_by(*QUEUE_ORDER) if job.bundles]
    if project and quotas.reasons_over_limit(project, idle.needs, quotas.held_by(project)):
        waiting.append("room within its project's limit")
    return replace(idle, holdings=holdings(), queued=waiting)


def plan_if_idle(
    data: Any,
    nodes: Sequence[Node] | None = None,
    packages: Packages | None = None,
    fork_of: Checkpoint | None = None,
    project: Project | None = None,
    random_play: RandomPlayWarnings | None = None,
) -> Plan:
    """Returns the plan without what runs and waits on the cluster, which only delays a start.

    The environment is played only with `random_play`, for warnings that someone will read.
    """
    if sweeping.is_sweep(data) and not fork_of:
        plan_one = partial(
            plan_if_idle, nodes=nodes, packages=packages, project=project, random_play=random_play
        )
        return _plan_sweep(data, plan_one)
    if nodes:
        checked = check(data, None, packages)
        if random_play:
            random_play.add_to(checked, packages)
        return Plan(checked, nodes, packages=packages)
    packages = packages or Stored(project)
    checking = partial(check, datasets=registered(project), packages=packages)
    checked = warm_start.with_source_models(checking(data), fork_of, checking, project)
    if fork_of and checked.spec:
        _check_fork(checked, checked.spec, fork_of)
    if random_play:
        random_play.add_to(checked, packages)
    beyond = quotas.reasons_over_limit(project, quotas.needs_of(checked.demand)) if project else []
    return Plan(checked, cluster.nodes(), beyond_limit=beyond, packages=packages)


def _plan_sweep(data: Any, plan_one: Callable[[Any], Plan]) -> Plan:
    try:
        sweep = sweeping.read(data)
        tried = [(values, sweep.spec_for(values)) for values in sweep.to_try()]
        if any(sweeping.is_sweep(run_data) for _, run_data in tried):
            raise SpecError(
                {"sweep": ["A list or a range cannot be inside another, or a variant."]}
            )
    except SpecError as error:
        refused = plan_one({})
        refused.checked.problems.errors = error.errors
        refused.checked.problems.fixes.clear()
        return refused
    plans = [plan_one(run_data) for _, run_data in tried]
    shown = next((run_plan for run_plan in plans if run_plan.reasons), plans[0])
    problems = Problems()
    metric = sweep.options.metric or "return_mean"
    for (values, _), run_plan in zip(tried, plans, strict=True):
        found = run_plan.checked.problems
        spec = run_plan.checked.spec
        is_known = not (found.errors or run_plan.is_unread)
        if spec and is_known and not can_log(metric, spec, run_plan.checked.agents):
            report = found.warn if spec.has_own_code else found.error
            report("sweep.metric", f"Neither RLlib nor rlweb logs {metric} in such a run.")
        prefix = "" if run_plan is plans[0] else f"With {sweeping.label_of(values)}: "
        _add_new_problems(problems, found, prefix, swept=values)
    return replace(shown, checked=replace(shown.checked, problems=problems), sweep=sweep)


def _add_new_problems(
    of_sweep: Problems, of_run: Problems, prefix: str, swept: Collection[str]
) -> None:
    """Adds a run's problems to its sweep's, at the paths where no earlier run had one.

    A swept path gets no fix, since that would replace its whole list of values.
    """
    fixes = {path: fix for path, fix in of_run.fixes.items() if path not in swept}
    for path, messages in of_run.errors.items():
        if path not in of_sweep.errors:
            of_sweep.error(path, prefix + " ".join(messages), fixes.get(path))
    for path, messages in of_run.warnings.items():
        if path not in of_sweep.warnings:
            of_sweep.warn(path, prefix + " ".join(messages), fixes.get(path))


def _check_fork(checked: Checked, spec: Spec, start: Checkpoint) -> None:
    problems = checked.problems
    parent = spec_at(start)
    if not start.is_trusted:
        problems.error("fork", UNTRUSTED)
        return
    if not problems.errors or spec.data.get("algorithm") != start.run.algorithm:
        former = check(start.job.spec, registered(), Stored()).agents
        check_fork(
            spec,
            checked.agents,
            parent,
            former,
            problems,
            len(start.progress.get("pool", ())),
        )
    for name in stopping.BUDGETS:
        if resuming.reached_at(start, {"stop": {name: spec.stop.get(name, math.inf)}}):
            spent = stopping.describe(name, round(start.progress[stopping.CONDITIONS[name].metric]))
            problems.error(f"stop.{name}", f"A fork counts on from its checkpoint, at {spent}.")


def holdings() -> list[Holding]:
    """Returns all that is taken: what our jobs hold or are about to, and the work of others."""
    jobs = Job.objects.filter(state__in=ON_CLUSTER).select_related("run").order_by("pk")
    ours = holdings_of(jobs.defer("effective_config", "layers", "spec", "run__spec"))
    return ours + cluster.others()


def holdings_of(jobs: Iterable[Job]) -> list[Holding]:
    public = seen_by_all()
    return [
        Holding(_label(job, public), bundle.role, node, bundle.resources, job.run_id)
        for job in jobs
        for bundle, node in zip(job.demand.everything, job.nodes, strict=False)
    ]


def _label(job: Job, public: Collection[int]) -> str:
    """Returns a job's name for anyone to read.

    It has its run's name only if the project is among `public`.
    """
    if job.run and job.run.project_id in public:
        return f"run {job.run_id} ({job.run})"
    return job.label


def holders_of(held: Iterable[Holding]) -> list[str]:
    return list(dict.fromkeys(holding.holder for holding in held))


def waiting_for(held: Iterable[Holding]) -> str:
    return _first_few(holders_of(held))


def _first_few(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def require_fit(plan: Plan, *, anyway: bool) -> None:
    """Raises InvalidInput if it can never fit. An unread source is held to this once it is read."""
    if plan.is_unread:
        return
    if plan.beyond_limit:
        raise InvalidInput({"bundles": quotas.refusals_for(plan.beyond_limit)})
    if not plan.fits and not (anyway and settings.RAY_AUTOSCALES):
        refusals = quotas.refusals_for(plan.reasons)
        if plan.fix:
            refusals.append(f"The smallest change that fits: {describe(plan.fix)}.")
        if settings.RAY_AUTOSCALES:
            refusals.append("The cluster autoscales, so you may launch anyway.")
        raise InvalidInput({"bundles": refusals})


def pinned_to_its_code(checked: Checked) -> dict[str, Any]:
    """Returns a run's or a job's `spec`, `snapshot` and `built`, with the package pinned."""
    assert checked.spec
    data = changed(checked.spec.to_data(), {PACKAGE: checked.package and checked.package.pin})
    built = checked.spec.built.model_dump() if checked.spec.built else {}
    return {"spec": data, "snapshot": snapshot_in(data, Package.objects.all()), "built": built}
