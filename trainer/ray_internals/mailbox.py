"""Notes between the processes of a job, in Ray's key-value store. A reader need not join Ray."""

import json
import os
import secrets
import time
from functools import cache
from typing import Any

_NAMESPACE = b"rlweb"
_TIMEOUT_S = 10
_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"


def put(box: str, note: str) -> None:
    key = f"{box}/{time.time_ns():020d}-{secrets.token_hex(4)}"
    _client().internal_kv_put(key.encode(), note.encode(), True, _NAMESPACE, _TIMEOUT_S)


def take(box: str) -> list[str]:
    """Returns the notes in a box, the oldest first, and removes them."""
    client = _client()
    keys = sorted(client.internal_kv_keys(f"{box}/".encode(), _NAMESPACE, _TIMEOUT_S))
    notes = [client.internal_kv_get(key, _NAMESPACE, _TIMEOUT_S).decode() for key in keys]
    for key in keys:
        client.internal_kv_del(key, False, _NAMESPACE, _TIMEOUT_S)
    return notes


def join_beside_the_script() -> None:
    """Connects a script's driver to Ray, with the job's runtime env and without its name.

    Ray would otherwise take this process, and no longer the script, for the job's own driver.
    """
    import ray

    os.environ[_JOB_CONFIG] = json.dumps(json.loads(os.environ[_JOB_CONFIG]) | {"metadata": {}})
    ray.init(address="auto", logging_level="error", log_to_driver=False)


def _client() -> Any:
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    return internal_kv_get_gcs_client() or _own_client()


@cache
def _own_client() -> Any:
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    return GcsClient(address=os.environ["RAY_ADDRESS"])
