"""Asks each node for its versions, and whether it reaches us. The answer is in the job's log."""

import json
import secrets
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

from django.conf import settings

from rlweb.cluster import runtime
from rlweb.cluster.client import RayClient, RayUnavailable

_PREFIX = "rlweb-survey-"
UPLOAD_WAIT_S = 50
"""A probe is started once, by a request, so there is no next pass to leave the upload to."""


@dataclass(frozen=True)
class Survey:
    id: str
    has_ended: bool = False
    nodes: list[dict[str, Any]] = field(default_factory=list)
    """Each with its `versions`, whether it `reaches` rlweb, and its `problems` in words."""
    error: str = ""


def start(ray: RayClient) -> Survey:
    survey = Survey(secrets.token_hex(8))
    runtime_env = runtime.with_trainer(ray, wait_s=UPLOAD_WAIT_S)
    command = runtime.entrypoint("trainer.job.survey", [settings.WIRING.url], runtime_env)
    ray.submit(_PREFIX + survey.id, command, runtime_env)
    return survey


def look_up(ray: RayClient, key: str) -> Survey:
    submission = ray.submission(_PREFIX + key)
    forgotten = Survey(key, has_ended=True, error="Ray no longer knows of this probe.")
    if submission is None:
        return forgotten
    if not submission.has_ended:
        return Survey(key)
    for line in ray.log_of(_PREFIX + key).splitlines():
        if line.startswith('{"survey"'):
            return Survey(
                key,
                has_ended=True,
                nodes=[_with_problems(node) for node in json.loads(line)["survey"]],
            )
    if submission.status == "SUCCEEDED":  # Its log has been removed since.
        return forgotten
    cause = submission.message.strip().rpartition("\n")[2]
    return Survey(key, has_ended=True, error=f"The probe could not run. Ray says: {cause}")


def _with_problems(node: dict[str, Any]) -> dict[str, Any]:
    versions = node["versions"]
    fault = node.pop("fault")
    problems = []
    if fault:
        problems.append(f"It does not reach {settings.WIRING.url}: {fault}" if versions else fault)
    problems += [f"It has no {name}." for name, found in versions.items() if not found]
    if versions.get("ray") and versions["ray"] != version("ray"):
        problems.append(f"rlweb needs Ray {version('ray')}.")
    return node | {"reaches": not fault, "problems": problems}


def find_or_start(key: str) -> Survey:
    """Returns the survey with this key, or with no key a new one."""
    ray = RayClient.configured()
    try:
        return look_up(ray, key) if key else start(ray)
    except RayUnavailable as error:
        return Survey(key, has_ended=True, error=str(error))
