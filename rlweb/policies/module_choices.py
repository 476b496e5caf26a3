"""Which modules can be chosen for a replay's agents, on a page and over REST."""

from collections.abc import Mapping
from dataclasses import dataclass

from django.http import QueryDict

from rlweb.datasets.selectors import registered
from rlweb.packages.selectors import Stored
from rlweb.runs.models import Checkpoint, Job
from rlweb.web.errors import InvalidInput
from trainer.report.agent_groups import group_of
from trainer.spec.module_choices import faults_in
from trainer.spec.problems import suggest
from trainer.spec.validation.checking import check

MAX_FIELDS = 8
_EPISODES_READ = 50
_PREFIX = "module:"


@dataclass(frozen=True)
class ModuleField:
    """A form's choice of the module for an agent, or for a pattern of agents."""

    agents: str
    usual: list[str]
    """The modules that play it in training."""
    others: list[str]
    chosen: str

    @property
    def name(self) -> str:
        return _PREFIX + self.agents


def chosen_in(post: QueryDict) -> dict[str, str]:
    fields = (name for name in post if name.startswith(_PREFIX) and post[name])
    return {name.removeprefix(_PREFIX): str(post[name]) for name in fields}


def fields_for(checkpoint: Checkpoint, chosen: Mapping[str, str]) -> list[ModuleField]:
    """Returns the agents of the run's latest episodes, or none if there is nothing to choose."""
    spec, modules = checkpoint.job.parsed_spec, checkpoint.modules
    if len(modules) < 2:
        return []
    latest = checkpoint.run.episodes.order_by("-number").values_list("pk", flat=True)
    played = checkpoint.run.episodes.filter(pk__in=list(latest[:_EPISODES_READ]))
    pairs = played.values_list("agents__agent", "agents__module").order_by().distinct()
    usual: dict[str, set[str]] = {}
    for agent, module in pairs.filter(agents__isnull=False):
        usual.setdefault(agent, set()).update(
            [module, *spec.modules_for(agent)] if spec.rules else [module]
        )
    if len(usual) > MAX_FIELDS:
        by_agent, usual = usual, {}
        for agent, own in by_agent.items():
            usual.setdefault(group_of(agent), set()).update(own)
    if not usual:
        usual = {rule.agents: set(rule.weights) for rule in spec.rules} or {"*": set()}
    return [
        ModuleField(
            agents,
            [module for module in modules if module in usual[agents]],
            [module for module in modules if module not in usual[agents]],
            chosen.get(agents, ""),
        )
        for agents in sorted(usual)[:MAX_FIELDS]
    ]


def verify(checkpoint: Checkpoint, chosen: Mapping[str, str]) -> None:
    """Raises InvalidInput for a choice that is known to be unplayable. The job checks the rest."""
    known = checkpoint.modules
    faults = [
        f"The checkpoint has no module {module}. Choose one of {', '.join(known)}."
        f"{suggest(module, known)}"
        for module in dict.fromkeys(chosen.values())
        if module not in known
    ]
    if chosen and not checkpoint.job.modules:
        faults = ["The run has one agent and one module, so there is none to choose."]
    if chosen and not faults:
        faults = _faults_of_spaces(checkpoint.job, chosen)
    if faults:
        raise InvalidInput({"modules": faults})


def _faults_of_spaces(trained: Job, chosen: Mapping[str, str]) -> list[str]:
    assert trained.run
    project = trained.run.project
    checked = check(trained.spec, registered(project), Stored(project))
    spec, agents = checked.spec, checked.agents
    if not (spec and agents):
        return []
    usual = {agent.name: spec.modules_for(agent.name) if spec.rules else () for agent in agents}
    return list(faults_in(chosen, agents, usual))
