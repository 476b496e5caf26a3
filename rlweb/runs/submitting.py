"""Hands a job to Ray, with its code."""

import os
import re
import shlex
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

from django.conf import settings
from django.utils import timezone

from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.packages import shipping
from rlweb.runs import lifecycle, reporting
from rlweb.runs.models import Job, State
from trainer.envs.registry import MODULES_VARIABLE
from trainer.spec.code import REQUIREMENTS
from trainer.spec.model import Spec

PATIENCE = timedelta(minutes=2)


def submit(job: Job, ray: RayClient) -> None:
    arguments = [settings.WIRING.url, job.submission_id, reporting.ticket_of(job)]
    try:
        runtime_env = _runtime_env(job, ray)
        # For requirements, Ray makes a virtual environment and puts its Python first on PATH.
        python = "python" if "pip" in runtime_env else sys.executable
        entrypoint = "exec " + shlex.join([python, "-m", "trainer", *arguments])
        ray.submit(job.submission_id, entrypoint, runtime_env)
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
    # Ray itself runs with a HOME of its own, and none of our variables; see stack/ray_head.py.
    variables = {"HOME": str(Path.home())}
    if modules := os.environ.get(MODULES_VARIABLE):
        variables[MODULES_VARIABLE] = modules
    if job.snapshot is None:
        return {"env_vars": variables}
    if not ray.has_package(name := shipping.archive_name(job.snapshot)):
        ray.upload_package(name, shipping.archive(job.snapshot))
    asked = bool(Spec(job.spec).get(REQUIREMENTS))
    found = shipping.runtime_env(job.snapshot, with_requirements=asked)
    return found | {"env_vars": found["env_vars"] | variables}


def why_ray_gave_up(message: str) -> str:
    """For a job that ended with no report of its own."""
    if message.startswith("runtime_env setup failed"):
        said = dict.fromkeys(re.findall(r"(?m)^\s*(?:ERROR|error): (.*)", message))
        cause = " ".join(said) or message.strip().rpartition("\n")[2]
        return f"The package or its requirements could not be installed. {cause}"[:1000]
    cause = message.partition("\n")[0].partition(", last available logs")[0]
    return f"The job ended without reporting why. Ray says: {cause}"
