"""What the editor shows around the draft: the plan, suggestions, and what cannot be edited."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Any

from django.conf import settings
from django.utils.text import slugify

from rlweb.accounts.models import Project
from rlweb.accounts.selectors import sources_of
from rlweb.datasets.selectors import usable_in
from rlweb.experiments.layout import leading_sections
from rlweb.experiments.typed import role_of
from rlweb.runs.models import Checkpoint
from rlweb.runs.selectors.planning import Plan
from trainer.algorithms.adapter import OLD_STACK
from trainer.conversion import gone
from trainer.envs import external_stub, ids, registry
from trainer.envs.agents import Agent
from trainer.envs.recipe import CODE
from trainer.spec.blocks import code
from trainer.spec.fields import renames
from trainer.spec.fields.catalog import EVALUATION, refused_in, settings_of
from trainer.spec.mapping import shares_of
from trainer.spec.model import Spec
from trainer.spec.paths import describe
from trainer.spec.problems import Changes
from trainer.spec.validation.agents import has_several
from trainer.spec.validation.multi_agent_checks import unreached
from trainer.spec.validation.sections import overridable

NODES_DRAWN = 12
MAX_WEIGHT_SOURCES = 30


@dataclass(frozen=True)
class Offer:
    """A button that changes the draft."""

    changes: Changes

    @property
    def label(self) -> str:
        text = describe(self.changes)
        return text if len(text) <= 160 else f"{text[:159]}\N{HORIZONTAL ELLIPSIS}"

    @property
    def value(self) -> str:
        return json.dumps(self.changes)


def of_plan(plan: Plan) -> dict[str, Any]:
    spec, problems = plan.checked.spec, plan.checked.problems
    agents = plan.checked.agents
    found = [
        {"level": level, "path": path, "message": " ".join(messages), "fix": fix and Offer(fix)}
        for level, by_path in (("error", problems.errors), ("warning", problems.warnings))
        for path, messages in by_path.items()
        for fix in [problems.fixes.get(path)]
    ]
    strategies = [
        {"name": name, "nodes": count, "offer": Offer({"resources.placement_strategy": name})}
        for name, count in plan.strategies().items()
    ]
    return {
        "plan": plan,
        "leading_sections": leading_sections(plan.checked),
        "problems": found,
        "fix": plan.fix and Offer(plan.fix),
        "strategies": strategies,
        "drawings": plan.drawings()[:NODES_DRAWN],
        "undrawn": max(len(plan.nodes) - NODES_DRAWN, 0),
        "autoscales": settings.RAY_AUTOSCALES,
        "modules": spec.modules if spec else [],
        "agent_modules": _modules_by_agent(spec, agents) if spec and not spec.has_source else [],
        "unreached": unreached(spec, agents) if spec and agents and not spec.has_source else [],
        "mapping_function": spec and spec.code.one("mapping"),
        "several": spec and has_several(spec, agents),
        "has_source": bool(spec and spec.has_source),
        "built": spec and spec.built,
        "unchecked": spec and plan.checked.package and spec.recipe.runs_own_code and not agents,
    }


def _modules_by_agent(
    spec: Spec, agents: tuple[Agent, ...]
) -> list[tuple[Agent, dict[str, float]]]:
    """Returns each agent's modules with their shares. Agents that no rule covers come first."""
    agent_modules = [(agent, shares_of(agent.name, spec.mapping)) for agent in agents]
    return sorted(agent_modules, key=lambda pair: bool(pair[1]))


def _weight_sources(project: Project, algorithm: str) -> dict[str, str]:
    """Returns the networks in pinned and recent checkpoints, as a module's row names them."""
    found = Checkpoint.objects.select_related("job__run").filter(
        job__run__project__in=sources_of(project),
        job__run__algorithm=algorithm,
        job__run__is_deleted=False,
        is_trusted=True,
    )
    ordered = found.order_by("-is_pinned", "-pk").defer("job__effective_config")
    return {
        f"{checkpoint.pk}/{module}": (
            f"{module} of run {checkpoint.run.pk}, {checkpoint.run}, at {checkpoint.iteration:,}"
        )
        for checkpoint in ordered[:MAX_WEIGHT_SOURCES]
        for module in checkpoint.networks[:12]
    }


def of_forms(project: Project, algorithm: str, plan: Plan) -> dict[str, Any]:
    own = ("CPU", "GPU", "memory", "object_store_memory", "node:")
    resources = {name for node in plan.nodes for name in node.resources}
    package = plan.checked.package
    borrowed = {name: role for name, role in package.libraries.items() if role} if package else {}
    named = package.names() | borrowed if package else {}
    roles = filter(None, map(role_of, code.SETTINGS.values()))
    return {
        "suggestions": {
            **{f"own-{slugify(role)}": _likely(role, named) for role in roles},
            "env-ids": [
                *(CODE + name for name in _likely("env", named)),
                external_stub.ID,
                *_installed(),
            ],
            "data-sets": usable_in(project).values_list("name", flat=True),
            "evaluation-keys": sorted(overridable(algorithm, EVALUATION)) if algorithm else [],
            "custom-resources": sorted(name for name in resources if not name.startswith(own)),
        },
        "unavailable": _unavailable(algorithm) if algorithm else [],
        "weight_sources": _weight_sources(project, algorithm),
    }


def _likely(role: str, named: dict[str, str]) -> list[str]:
    """Returns the package's names that have this role, or else those that have none."""
    found = [name for name, its_role in named.items() if its_role == role]
    return found or [name for name, its_role in named.items() if not its_role][:500]


@cache
def _installed() -> list[str]:
    current = (env_id for env_id in registry.known_ids() if not ids.successor_of(env_id))
    return sorted(current, key=str.lower)


@cache
def _unavailable(algorithm: str) -> list[dict[str, Any]]:
    ignored = {
        path: setting.ignored for path, setting in settings_of(algorithm).items() if setting.ignored
    }
    reasons = dict(sorted((refused_in(algorithm) | ignored).items())) | gone.GONE
    return [
        {
            "path": path,
            "reason": reason,
            "is_old": reason.startswith(OLD_STACK) or path in gone.GONE,
            "formerly": renames.former_names(path),
        }
        for path, reason in reasons.items()
    ]
