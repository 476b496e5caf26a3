"""Ray's Jobs API over HTTP.

Ray's own client sets no timeout, and lets environment variables override the address it is given.
"""

import io
import re
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

import requests
from django.conf import settings

from rlweb.cluster.placement import APPLE_GPU, Holding, Node
from rlweb.cluster.use import NodeUse, from_summary
from trainer.ray_internals import messages, parse_resource
from trainer.report.sessions import describe_failure, session_for

TIMEOUT_S = 10
UPLOAD_REPLY_TIMEOUT_S = 600
"""When the last byte has been written, megabytes may still be in buffers along a slow link."""
_ON_THE_HEAD = "node:__internal_head__"
"""A sliver of it pins an actor to the head. Ray Data leaves one such for good, in nobody's way."""
_APPLE_CHIP = re.compile(r"accelerator_type:(M\d(-(Pro|Max|Ultra))?|Apple-Silicon)")


class RayUnavailable(Exception):
    pass


@dataclass(frozen=True)
class Submission:
    status: str
    message: str
    ray_job_id: str | None = None
    """Known once its driver has connected."""

    @property
    def has_ended(self) -> bool:
        return self.status in ("SUCCEEDED", "FAILED", "STOPPED")


class RayClient:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._session = session_for(url)
        if token:
            self._session.headers["Authorization"] = f"Bearer {token}"

    @classmethod
    def configured(cls) -> "RayClient":
        return cls(settings.WIRING.ray_url, settings.WIRING.ray_token)

    def nodes(self) -> list[Node]:
        """Returns the live nodes, the head first.

        Raises RayUnavailable if the cluster runs another release of Ray, since specs are checked
        against the RLlib that is installed here.
        """
        cluster_version = self._call("GET", "/api/version").get("ray_version")
        our_version = _our_version()
        if cluster_version != our_version:
            raise RayUnavailable(
                f"The cluster runs Ray {cluster_version}, and rlweb needs {our_version}. "
                f"Install ray[default,rllib]=={our_version} on its nodes."
            )
        alive = sorted(
            self._list("nodes", "ALIVE"),
            key=lambda node: (not node["is_head_node"], node["node_id"]),
        )
        return [
            Node(
                node["node_id"],
                _with_apple_gpu_apart(_schedulable(node["resources_total"])),
                node["node_name"],
            )
            for node in alive
        ]

    def use(self) -> list[NodeUse]:
        summaries = self._call("GET", "/nodes", params={"view": "summary"})["data"]["summary"]
        return [use for summary in summaries if (use := from_summary(summary))]

    def holdings(self) -> list[Holding]:
        """Returns what placement groups, actors and tasks hold, under their Ray jobs' ids."""
        holdings = [
            Holding(
                group["creator_job_id"],
                group["name"] or "placement group",
                bundle["node_id"],
                bundle["unit_resources"],
            )
            for group in self._list("placement_groups", "CREATED")
            for bundle in group["bundles"]
        ]
        for work in (*self._list("actors", "ALIVE"), *self._list("tasks", "RUNNING")):
            # An actor's own tasks run on what it holds, and a placement group's members on its.
            needs = _schedulable(work["required_resources"] or {})
            needs.pop(_ON_THE_HEAD, None)
            if needs and work.get("type", "NORMAL_TASK") == "NORMAL_TASK":
                part = work.get("class_name") or work["name"]
                holdings.append(Holding(work["job_id"], part, work["node_id"], needs))
        return holdings

    def submission(self, submission_id: str) -> Submission | None:
        """Returns Ray's record of a submitted job, or None if Ray has never heard of it."""
        reply = self._call("GET", f"/api/jobs/{submission_id}", may_be_missing=True)
        return reply and Submission(
            reply["status"], (reply["message"] or "").replace("\0", ""), reply["job_id"]
        )

    def submit(self, submission_id: str, entrypoint: str, runtime_env: dict[str, Any]) -> None:
        """Submits a job. This is safe to repeat, since Ray refuses an id that it already has."""
        job = {"submission_id": submission_id, "entrypoint": entrypoint, "runtime_env": runtime_env}
        try:
            self._call("POST", "/api/jobs/", json=job)
        except RayUnavailable:
            if self.submission(submission_id) is None:
                raise

    def log_of(self, submission_id: str) -> str:
        return self._call("GET", f"/api/jobs/{submission_id}/logs")["logs"]

    def log_tail(self, submission_id: str, lines: int = 20) -> str:
        """Returns the last lines of a job's log, or nothing if Ray does not know the job.

        The line in which Ray repeats the command is left out, since that holds the job's ticket.
        """
        reply = self._call("GET", f"/api/jobs/{submission_id}/logs", may_be_missing=True)
        log = reply["logs"].replace("\0", "") if reply else ""
        shown = [line for line in log.splitlines() if not messages.repeats_the_command(line)]
        return "\n".join(shown[-lines:])

    def delete(self, submission_id: str) -> None:
        """Deletes Ray's record of a job that has ended. An unknown id is no error."""
        self._request("DELETE", f"/api/jobs/{submission_id}", may_be_missing=True)

    def has_package(self, name: str) -> bool:
        """Returns whether Ray has the package. Asking also makes Ray keep it for ten minutes."""
        return self._request("GET", f"/api/packages/gcs/{name}", may_be_missing=True) is not None

    def upload_package(self, name: str, archive: bytes) -> None:
        """Uploads a zip of code, however slow the link is.

        `uploads.provide` calls this in the background.
        """
        # A file is sent in blocks, each with the timeout to itself. Bytes would all share one.
        timeout = (TIMEOUT_S, UPLOAD_REPLY_TIMEOUT_S)
        self._request("PUT", f"/api/packages/gcs/{name}", data=io.BytesIO(archive), timeout=timeout)

    def stop(self, submission_id: str) -> None:
        self._call("POST", f"/api/jobs/{submission_id}/stop", may_be_missing=True)

    def _list(self, kind: str, state: str) -> list[dict[str, Any]]:
        only = {"filter_keys": "state", "filter_predicates": "=", "filter_values": state}
        query = {"detail": "true", "limit": 10_000, **only}
        return self._call("GET", f"/api/v0/{kind}", params=query)["data"]["result"]["result"]

    def _call(self, method: str, path: str, **options: Any) -> Any:
        response = self._request(method, path, **options)
        try:
            return response and response.json()
        except requests.JSONDecodeError:
            raise RayUnavailable(f"What answers at {self._url} is not Ray's Jobs API.") from None

    def _request(
        self, method: str, path: str, *, may_be_missing: bool = False, **kwargs: Any
    ) -> requests.Response | None:
        if not self._url:
            raise RayUnavailable("No Ray is running for this data folder.")
        kwargs.setdefault("timeout", TIMEOUT_S)
        try:
            response = self._session.request(method, self._url + path, **kwargs)
        except OSError as error:
            raise RayUnavailable(
                f"Ray does not answer at {self._url}. {describe_failure(error)}"
            ) from error
        if may_be_missing and response.status_code == HTTPStatus.NOT_FOUND:
            return None
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            advice = "Set RLWEB_RAY_TOKEN to what `ray get-auth-token` prints on its head."
            raise RayUnavailable(f"Ray at {self._url} does not accept rlweb's token. {advice}")
        if not response.ok:
            last_line = response.text.strip().rpartition("\n")[2][:300]
            raise RayUnavailable(f"Ray answered {response.status_code}: {last_line}")
        return response


@cache
def _our_version() -> str:
    return version("ray")


def _with_apple_gpu_apart(resources: dict[str, float]) -> dict[str, float]:
    """Renames an Apple GPU, which Ray counts as a GPU and RLlib would take for CUDA."""
    if not any(_APPLE_CHIP.fullmatch(name) for name in resources):
        return resources
    return {APPLE_GPU if name == "GPU" else name: amount for name, amount in resources.items()}


def _schedulable(resources: dict[str, float]) -> dict[str, float]:
    """Returns the resources without the shadow ones that Ray lists for each placement group."""
    return {
        name: amount
        for name, amount in resources.items()
        if amount and not parse_resource(name).in_group
    }
