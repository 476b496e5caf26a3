"""Each project's limit on the CPUs and GPUs that its jobs hold at once."""

from collections.abc import Mapping

from rlweb.accounts.models import Project
from rlweb.cluster.placement import total
from rlweb.runs.models import jobs_on_ray
from trainer.spec.bundles import Demand


def beyond(project: Project, demand: Demand, held: Mapping[str, float] | None = None) -> list[str]:
    """Why the demand does not fit within the limit, beside what is `held`."""
    needs, held = total(each.resources for each in demand.everything), held or {}
    return [
        f"Its project is limited to {most} {name}{'s' * (most != 1)}, and it needs {needs[name]:g}"
        + f" beside the {held.get(name, 0):g} in use" * bool(held.get(name))
        for name, most in project.limits.items()
        if needs.get(name) and needs[name] + held.get(name, 0) > most + 1e-9
    ]


def held_by(project: Project) -> dict[str, float]:
    """Returns what the project's jobs hold, or nothing if it has no limit to hold that against."""
    if not project.limits:
        return {}
    jobs = jobs_on_ray().filter(run__project=project).only("bundles", "strategy", "outside")
    return total(bundle.resources for job in jobs for bundle in job.demand.everything)
