"""Hands a job to Ray, with its code."""

import re
from typing import Any

from django.conf import settings

from rlweb.cluster import runtime, uploads
from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.packages import shipping
from rlweb.packages.archives import write_zip
from rlweb.runs.models import Job, State
from rlweb.runs.services import lifecycle
from rlweb.scheduler import event_handlers, startup
from trainer import renaming
from trainer.envs import registry
from trainer.outputs.folders import HIDDEN
from trainer.ray_internals import messages
from trainer.report.job_kinds import JobKind
from trainer.report.shipper import UNCLAIMED
from trainer.spec.blocks.code import REQUIREMENTS


def submit(job: Job, ray: RayClient) -> None:
    arguments = [settings.WIRING.url, job.submission_id, event_handlers.ticket_of(job)]
    try:
        package = _name_for_trainer(job)
        runtime_env = _runtime_env(job, package, ray)
        # Ray stops a job by signalling its command's descendants, and a script must be one.
        may_fork = job.kind != JobKind.SCRIPT
        command = runtime.entrypoint(package, arguments, runtime_env, may_fork=may_fork)
        ray.submit(job.submission_id, command, runtime_env)
    except uploads.StillUploading:
        # Once an upload has failed, the next attempts run against the limit for a submission.
        has_failed = job.stage == Job.Stage.SUBMITTING
        startup.note_wait(job, Job.Stage.SUBMITTING if has_failed else Job.Stage.UPLOADING)
    except RayUnavailable as error:
        startup.note_wait(job, Job.Stage.SUBMITTING, str(error))
    except FileNotFoundError as error:
        reason = f"A file of {job.snapshot} is missing from rlweb's stored files: {error.filename}"
        lifecycle.move(job, [State.STARTING], State.FAILED, reason)
    except Exception as error:  # The run's page names it, and its time limit runs.
        startup.note_wait(job, Job.Stage.SUBMITTING, repr(error))
        raise
    else:
        startup.note_wait(job, Job.Stage.INSTALLING if "pip" in runtime_env else Job.Stage.PENDING)


def _name_for_trainer(job: Job) -> str:
    """Returns the name of our package in this job. A project with a `source` may need `trainer`."""
    if job.snapshot is None or "source" not in job.spec:
        return renaming.NAME
    has_own = renaming.has_own_trainer(job.snapshot.files, job.spec["source"].get("script", ""))
    return renaming.OTHER_NAME if has_own else renaming.NAME


def _runtime_env(job: Job, package: str, ray: RayClient) -> dict[str, Any]:
    base = runtime.with_trainer(ray, package=package)
    name = shipping.archive_name(job.submission_id)
    if (snapshot := job.snapshot) is None:
        if not registry.has_plugins():
            return base
        # An installed environment may write files, and would otherwise share the raylet's folder.
        uploads.provide(ray, name, lambda: write_zip({f"{HIDDEN}/empty": b""}))
        return base | {"working_dir": f"gcs://{name}"}
    is_renamed = package != renaming.NAME
    uploads.provide(ray, name, lambda: shipping.archive(snapshot, with_own_trainer=is_renamed))
    asked = bool(job.parsed_spec.get(REQUIREMENTS))
    found = shipping.runtime_env(snapshot, name, with_requirements=asked)
    return base | found | {"env_vars": found["env_vars"] | base["env_vars"]}


def why_ray_gave_up(job: Job, message: str) -> tuple[str, bool]:
    """For a job that ended with no report of its own: the reason, and whether a retry may help."""
    last_line = message.strip().rpartition("\n")[2]
    if messages.failed_in_setup(message):
        said = dict.fromkeys(re.findall(r"(?m)^\s*(?:ERROR|error): (.*)", message))
        cause = " ".join(said) or last_line
        return f"The package or its requirements could not be installed. {cause}"[:1000], False
    if UNCLAIMED in message:
        return f"{startup.no_way_back()} {message.partition(UNCLAIMED)[2].strip()}"[:1000], False
    if job.token_digest is None and messages.exit_code_in(message) in (1, 2, 126, 127):
        return f"The job cannot start on the cluster's Python. {last_line}"[:1000], False
    cause = messages.without_log(message)
    return f"The job ended without reporting why. Ray says: {cause.rstrip('. ')}.", True
