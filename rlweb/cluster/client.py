"""Ray's Jobs API over HTTP.

Ray's own client sets no timeout, and lets environment variables override the address it is given.
"""

from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import requests
from django.conf import settings

from rlweb.cluster.placement import Node

TIMEOUT_S = 10


class RayUnavailable(Exception):
    pass


@dataclass(frozen=True)
class Submission:
    status: str
    message: str

    @property
    def has_ended(self) -> bool:
        return self.status in ("SUCCEEDED", "FAILED", "STOPPED")


class RayClient:
    def __init__(self, url: str, token: str) -> None:
        self._url = url
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.headers["Authorization"] = f"Bearer {token}"

    @classmethod
    def configured(cls) -> "RayClient":
        return cls(settings.WIRING.ray_url, settings.WIRING.ray_token)

    def nodes(self) -> list[Node]:
        reply = self._call("GET", "/api/v0/nodes", params={"detail": "true", "limit": 10_000})
        return [
            Node(node["node_id"], _schedulable(node["resources_total"]))
            for node in reply["data"]["result"]["result"]
            if node["state"] == "ALIVE"
        ]

    def submission(self, submission_id: str) -> Submission | None:
        """None if Ray has never heard of it."""
        reply = self._call("GET", f"/api/jobs/{submission_id}", may_be_missing=True)
        return reply and Submission(reply["status"], reply["message"] or "")

    def submit(self, submission_id: str, entrypoint: str, runtime_env: dict[str, Any]) -> None:
        """Safe to repeat: Ray refuses an id that it already has."""
        job = {"submission_id": submission_id, "entrypoint": entrypoint, "runtime_env": runtime_env}
        try:
            self._call("POST", "/api/jobs/", json=job)
        except RayUnavailable:
            if self.submission(submission_id) is None:
                raise

    def stop(self, submission_id: str) -> None:
        self._call("POST", f"/api/jobs/{submission_id}/stop", may_be_missing=True)

    def _call(self, method: str, path: str, *, may_be_missing: bool = False, **kwargs: Any) -> Any:
        try:
            response = self._session.request(method, self._url + path, timeout=TIMEOUT_S, **kwargs)
        except requests.RequestException as error:
            raise RayUnavailable(f"Ray does not answer ({type(error).__name__}).") from error
        if may_be_missing and response.status_code == HTTPStatus.NOT_FOUND:
            return None
        if not response.ok:
            last_line = response.text.strip().rpartition("\n")[2][:300]
            raise RayUnavailable(f"Ray answered {response.status_code}: {last_line}")
        return response.json()


def _schedulable(resources: dict[str, float]) -> dict[str, float]:
    """Less the shadow resources that Ray lists for each placement group."""
    return {name: amount for name, amount in resources.items() if "_group_" not in name}
