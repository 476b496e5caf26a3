"""Hands a job to Ray, with its code."""

import re
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from rlweb.cluster import runtime
from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.packages import shipping
from rlweb.runs import lifecycle, reporting
from rlweb.runs.models import Job, State
from trainer.report.shipper import UNCLAIMED
from trainer.spec.code import REQUIREMENTS
from trainer.spec.model import Spec

PATIENCE = timedelta(minutes=2)


def submit(job: Job, ray: RayClient) -> None:
    arguments = [settings.WIRING.url, job.submission_id, reporting.ticket_of(job)]
    try:
        runtime_env = _runtime_env(job, ray)
        ray.submit(
            job.submission_id, runtime.entrypoint("trainer", arguments, runtime_env), runtime_env
        )
    except RayUnavailable as error:
        if job.submitted_at and timezone.now() - job.submitted_at > PATIENCE:
            _fail(job, f"Ray did not take the job. {error}")
        else:
            lifecycle.explain(job, State.STARTING, f"Ray has not taken the job yet. {error}")
    except FileNotFoundError as error:
        _fail(job, f"A file of {job.snapshot} is missing from the data folder: {error.filename}")
    else:
        installing = "Ray is installing the package's requirements. The first time takes minutes."
        lifecycle.explain(job, State.STARTING, installing * ("pip" in runtime_env))


def _fail(job: Job, reason: str) -> None:
    lifecycle.move(job, [State.STARTING], State.FAILED, reason)


def _runtime_env(job: Job, ray: RayClient) -> dict[str, Any]:
    base = runtime.with_trainer(ray)
    if job.snapshot is None:
        return base
    if not ray.has_package(name := shipping.archive_name(job.submission_id)):
        ray.upload_package(name, shipping.archive(job.snapshot))
    asked = bool(Spec(job.spec).get(REQUIREMENTS))
    found = shipping.runtime_env(job.snapshot, name, with_requirements=asked)
    return base | found | {"env_vars": found["env_vars"] | base["env_vars"]}


def no_way_back() -> str:
    return (
        f"The job has started on the cluster, and cannot reach rlweb at {settings.WIRING.url}. "
        "Set RLWEB_URL to an address that the cluster's nodes can reach, and listen there with "
        "--host. The Health page can try it from each node."
    )


def why_ray_gave_up(job: Job, message: str) -> tuple[str, bool]:
    """For a job that ended with no report of its own: the reason, and whether a retry may help."""
    last_line = message.strip().rpartition("\n")[2]
    if message.startswith("runtime_env setup failed"):
        said = dict.fromkeys(re.findall(r"(?m)^\s*(?:ERROR|error): (.*)", message))
        cause = " ".join(said) or last_line
        return f"The package or its requirements could not be installed. {cause}"[:1000], False
    if UNCLAIMED in message:
        return f"{no_way_back()} {message.partition(UNCLAIMED)[2].strip()}"[:1000], False
    if job.token_digest is None and re.search(r"exit code (1|2|126|127)\b", message):
        return f"The job cannot start on the cluster's Python. {last_line}"[:1000], False
    cause = message.partition("\n")[0].partition(", last available logs")[0]
    return f"The job ended without reporting why. Ray says: {cause.rstrip('. ')}.", True
