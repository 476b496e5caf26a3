"""The client of a served policy. It stands alone, so it can be copied to a simulator's machine."""

import http.client
import json
import os
import threading
import time
import uuid
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import urlsplit


class PolicyError(Exception):
    """The server refused a call. A `status` of 404 or 410 means that the episode is not open."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(status, message)
        self.status, self.message = status, message
        self.actions: dict[str, Any] = {}
        self.refused: dict[str, PolicyError] = {}

    def __str__(self) -> str:
        return f"{self.message} ({self.status})"


class PolicyClient:
    """Asks a served policy for actions, and reports rewards to it.

    Threads and forks may share one. Arrays may be NumPy's, and actions come back as lists.

    A request that gets no answer is sent again for `patience` seconds, and is applied once. After
    that, ConnectionError is raised.
    """

    def __init__(self, address: str, *, key: str, patience: float = 60) -> None:
        self._url = urlsplit(address if "://" in address else f"http://{address}")
        self._headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        self._patience = patience
        self._local = threading.local()

    def start_episode(
        self,
        episode_id: str | None = None,
        training_enabled: bool = True,
        agent: str | int | None = None,
    ) -> str:
        """Returns the episode's id. If the module plays several agents, `agent` names one."""
        call = {"episode_id": episode_id, "training_enabled": training_enabled, "agent": agent}
        return self._post("start_episode", call)["episode_id"]

    def get_action(self, episode_id: str, observation: object, action_mask: object = None) -> Any:
        call = {"episode_id": episode_id, "observation": observation, "action_mask": action_mask}
        return self._post("get_action", call)["action"]

    def log_action(self, episode_id: str, observation: object, action: object) -> None:
        """Reports an action that the policy did not choose."""
        call = {"episode_id": episode_id, "observation": observation, "action": action}
        self._post("log_action", call)

    def log_returns(self, episode_id: str, reward: float, info: object = None) -> None:
        """Reports a reward. Rewards add up until the next action."""
        self._post("log_returns", {"episode_id": episode_id, "reward": reward, "info": info})

    def end_episode(self, episode_id: str, observation: object, truncated: bool = False) -> None:
        call = {"episode_id": episode_id, "observation": observation, "truncated": truncated}
        self._post("end_episode", call)

    def get_actions(
        self,
        observations: Mapping[str, object],
        rewards: Mapping[str, float] | None = None,
        action_masks: Mapping[str, object] | None = None,
    ) -> dict[str, Any]:
        """Returns an action for each observation, by episode id, in one request.

        `rewards` are for the actions before these. If any call is refused, the others are applied
        all the same. The PolicyError then has their `actions`, and the error of each that was
        `refused`.
        """
        reward_calls = [
            {"call": "log_returns", "episode_id": episode, "reward": reward}
            for episode, reward in (rewards or {}).items()
        ]
        action_calls = [
            {"call": "get_action", "episode_id": episode, "observation": observation}
            for episode, observation in observations.items()
        ]
        if action_masks:
            for episode, call in zip(observations, action_calls, strict=True):
                call["action_mask"] = action_masks.get(episode)
        results = self.batch(reward_calls + action_calls)
        by_episode = list(zip([*(rewards or ()), *observations], results, strict=True))
        actions = {
            episode: result["action"] for episode, result in by_episode if "action" in result
        }
        refused = {
            episode: PolicyError(result["status"], result["error"])
            for episode, result in by_episode
            if "error" in result
        }
        if refused:
            first = next(iter(refused.values()))
            error = PolicyError(first.status, first.message)
            error.actions, error.refused = actions, refused
            raise error
        return actions

    def batch(self, calls: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Sends any calls, in order, each as `{"call": name, **arguments}`.

        Returns a result for each: its reply, or `{"error", "status"}`.
        """
        return self._post("batch", {"calls": list(calls)})["results"]

    def ping(self) -> dict[str, Any]:
        return self._post("ping", {})

    def _post(self, name: str, call: dict[str, Any]) -> Any:
        body = _ENCODER.encode(call | {"request_id": uuid.uuid4().hex}).encode()
        deadline, pause = time.monotonic() + self._patience, 0.0
        while True:
            connection = self._connection()
            try:
                connection.request(
                    "POST", f"{self._url.path.rstrip('/')}/v1/{name}", body, self._headers
                )
                response = connection.getresponse()
                reply = response.read()
                break
            except (OSError, http.client.HTTPException) as error:
                connection.close()
                if pause and time.monotonic() > deadline:
                    raise ConnectionError(f"No answer from {self._url.geturl()}: {error}") from None
                time.sleep(pause)
                pause = min(2 * pause + 0.05, 1)
        if "json" not in response.getheader("Content-Type", ""):
            raise PolicyError(response.status, f"{self._url.geturl()} does not serve a policy.")
        if response.status != http.client.OK:
            raise PolicyError(response.status, json.loads(reply).get("error", response.reason))
        return json.loads(reply)

    def _connection(self) -> http.client.HTTPConnection:
        if getattr(self._local, "pid", None) != os.getpid():  # A fork must not share its parent's.
            self._local.pid = os.getpid()
            is_secure = self._url.scheme == "https"
            connection_class = (
                http.client.HTTPSConnection if is_secure else http.client.HTTPConnection
            )
            self._local.connection = connection_class(self._url.netloc, timeout=30)
        return self._local.connection


def _to_list(value: object) -> object:
    if not hasattr(value, "tolist"):
        raise TypeError(f"A {type(value).__name__} cannot be sent. Give numbers, lists or arrays.")
    return value.tolist()


_ENCODER = json.JSONEncoder(default=_to_list, separators=(",", ":"))
