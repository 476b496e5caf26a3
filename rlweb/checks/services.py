from typing import Any

from django.db import transaction

from rlweb.accounts.access import project_for
from rlweb.accounts.models import Project, User
from rlweb.checks.models import Check
from rlweb.packages.services import note_random_play, refresh_named_in
from rlweb.runs.models import LIVE, Job
from rlweb.runs.selectors import command_lines, planning, quotas
from rlweb.runs.selectors.planning import pinned_to_its_code
from rlweb.runs.services import lifecycle, queueing
from trainer.diagnostics.probes.catalog import PROBES, why_not_probed
from trainer.report import events
from trainer.report.job_kinds import ProjectOptions
from trainer.spec.building.bundles import Demand, to_play
from trainer.spec.fields.field_overrides import ENV
from trainer.spec.problems import SpecError
from trainer.spec.validation.checking import Checked
from trainer.spec.validation.sources import CODE_PATHS

KEPT = 200
_NEEDED = ("spec", "environment", "code", "observations", "rl_module", "offline_data.input_")
"""A check is of use before the rest is right: the mapping rules need the agents that it finds."""
_NEEDED_TO_READ = ("spec", "source", *CODE_PATHS)
_NOT_PROBED = ("name", "stop", "checkpoint", "sweep", "evaluation")


def start(user: User, data: Any, project: Project | None = None) -> Check:
    """Queues a check of a spec, or a reading of its source if it has one.

    Raises SpecError if the spec does not say enough to build the environment and the modules.
    """
    project = project_for(user, project)
    refresh_named_in(data, user, project)
    checked = planning.plan(data, project=project).checked
    if checked.spec is None or obstacles_in(checked):
        raise SpecError(obstacles_in(checked) or checked.problems.errors)
    spec = checked.spec
    if spec.is_external:
        raise SpecError({ENV: ["Clients step the simulator, so there is nothing here to play."]})
    demand = Demand() if spec.has_source else to_play(spec, checked.demand, "check")
    quotas.require_within(project, demand, Job.Kind.CHECK)
    with transaction.atomic():
        _drop_the_oldest()
        pinned = pinned_to_its_code(checked)
        if spec.has_source:
            command_lines.require_permitted(user, pinned["spec"], pinned["snapshot"])
            job = queueing.queue_reading(pinned["spec"], pinned["snapshot"], project)
        else:
            options = ProjectOptions(project=project.pk).model_dump()
            job = Job.objects.create(
                kind=Job.Kind.CHECK, options=options, **pinned, **demand.to_data()
            )
            lifecycle.nudge()
        warnings = list(checked.package.warnings) if checked.package else []
        return Check.objects.create(job=job, project=project, owner=user, warnings=warnings)


def start_setup_test(user: User, data: Any, project: Project | None = None) -> Check:
    """Queues a job that trains the spec's network, Learner and connectors on the probes.

    Raises SpecError if the spec could not train, or if its algorithm cannot be probed.
    """
    project = project_for(user, project)
    refresh_named_in(data, user, project)
    checked = planning.plan(data, project=project).checked
    spec, errors = checked.spec, checked.problems.errors
    if spec and "algorithm" in spec.data and (reason := why_not_probed(spec.adapter)):
        raise SpecError({"algorithm": [reason]})
    obstacles = {path: errors[path] for path in errors if not path.startswith(_NOT_PROBED)}
    if spec is None or obstacles:
        raise SpecError(obstacles or errors)
    demand = to_play(spec, checked.demand, "setup test")
    quotas.require_within(project, demand, Job.Kind.PROBE)
    with transaction.atomic():
        _drop_the_oldest()
        pinned = pinned_to_its_code(checked)
        command_lines.require_permitted(user, pinned["spec"], pinned["snapshot"])
        options = ProjectOptions(project=project.pk).model_dump()
        job = Job.objects.create(kind=Job.Kind.PROBE, options=options, **pinned, **demand.to_data())
        lifecycle.nudge()
        return Check.objects.create(job=job, project=project, owner=user)


def _drop_the_oldest() -> None:
    old = Check.objects.exclude(job__state__in=LIVE).order_by("-pk").values_list("job", flat=True)
    Job.objects.filter(pk__in=list(old[KEPT:])).delete()


def obstacles_in(checked: Checked) -> dict[str, list[str]]:
    """Returns the errors that keep a spec from being checked."""
    errors = checked.problems.errors
    needed = _NEEDED_TO_READ if checked.spec and checked.spec.has_source else _NEEDED
    return {path: messages for path, messages in errors.items() if path.startswith(needed)}


def record(job: Job, event: events.Event) -> None:
    check = Check.objects.filter(job=job)
    if isinstance(event, events.Played | events.SourceRead) and job.snapshot:
        note_random_play(job.snapshot, job.parsed_spec, event.figures)
    match event:
        case events.ProbesBegun():
            check.update(modules=[{"module": name} for name in event.modules], warnings=event.notes)
        case events.Probed() if event.probe in PROBES:
            check.update(probes=[*check.get().probes, event.model_dump(exclude={"kind"})])
        case events.AgentsSeen() | events.SourceRead():
            check.update(agents=event.agents)
        case events.Played():
            figures = event.model_dump(include={"steps", "episodes", "steps_per_second"})
            warnings = check.get().warnings + event.warnings
            check.update(played=figures, warnings=warnings, frame=event.frame, text=event.text)
        case events.ModulesBuilt():
            check.update(modules=[module.model_dump() for module in event.modules])
