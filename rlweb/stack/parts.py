"""The parts that are not there already: how each is started, and how it shows that it is ready."""

import json
import secrets
import shutil
import socket
from dataclasses import replace
from pathlib import Path

import requests
from django.conf import settings
from kombu import Connection

from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.runtime import job_variables
from rlweb.cluster.selectors import heartbeat
from rlweb.datafolder import Wiring
from rlweb.stack import health, programs, ray_head, serving
from rlweb.stack.processes import ChildProcess


class Parts:
    """The parts that `rlweb up` starts itself.

    `runtime` is a private folder whose path is short enough for sockets.
    """

    def __init__(self, listener: socket.socket, runtime: Path, cpus: int | None) -> None:
        self.runtime = runtime
        self._logs = settings.DATA_DIR / "logs"
        self._logs.mkdir(exist_ok=True)
        given = Wiring.given()
        host, port = listener.getsockname()
        self._local = f"http://{serving.LOOPBACK if host == serving.EVERY_ADDRESS else host}:{port}"
        self.wiring = replace(given, url=given.url or self._local)
        is_public = host == serving.EVERY_ADDRESS or settings.NETWORK == "tls-proxy" or given.url
        self.url = settings.PUBLIC_URL if is_public else self.wiring.url
        """The address to open in a browser."""
        self.broker = self.ray = None
        if not given.broker_url:
            redis = shutil.which("redis-server")
            broker_url = f"redis+socket://{runtime}/redis" if redis else self._sqlite_broker()
            self.wiring = replace(self.wiring, broker_url=broker_url)
            self.broker = self._redis(redis) if redis else None
        if given.is_embedded:
            with socket.create_server((serving.LOOPBACK, 0)) as spare:
                ray_port = spare.getsockname()[1]
            ray_url = f"http://{serving.LOOPBACK}:{ray_port}"
            token = secrets.token_hex(32)
            self.wiring = replace(self.wiring, ray_url=ray_url, ray_token=token)
            self.ray = self._ray(ray_port, cpus)
        self.web = self._web(listener)
        self.worker = self._worker()
        self.all = [part for part in (self.broker, self.ray, self.web, self.worker) if part]

    def _sqlite_broker(self) -> str:
        url = f"sqla+sqlite:///{self.runtime}/broker.sqlite3"
        # Made here, once: two processes that find the tables or the queue missing both create them.
        with Connection(url) as connection:
            connection.SimpleQueue("celery").close()
        return url

    def _redis(self, program: str) -> ChildProcess:
        return ChildProcess(
            "Redis",
            [program, "--port", "0", "--unixsocket", f"{self.runtime}/redis", "--save", ""],
            self._logs / "redis.log",
            lambda: health.broker_answers(self.wiring.broker_url),
            "on a private socket",
        )

    def _ray(self, port: int, cpus: int | None) -> ChildProcess:
        token = self.wiring.ray_token

        def has_a_node() -> bool:
            try:
                return bool(RayClient(self.wiring.ray_url, token).nodes())
            except RayUnavailable:
                return False

        command = [
            *programs.PYTHON,
            ray_head.__name__,
            f"--port={port}",
            f"--temp-dir={self.runtime}",
            f"--job-variables={json.dumps(job_variables(is_embedded=True))}",
        ]
        return ChildProcess(
            "Ray",
            [*command, f"--cpus={cpus}"] if cpus else command,
            self._logs / "ray.log",
            has_a_node,
            "on loopback, with token authentication",
            environment=ray_head.environment(self.runtime, token) | {"RAY_AUTH_TOKEN": token},
            may_hang=True,
        )

    def _web(self, listener: socket.socket) -> ChildProcess:
        def answers() -> bool:
            with requests.Session() as session:
                session.trust_env = False
                try:
                    return session.get(
                        f"{self._local}/sign-in",
                        headers={"Host": "localhost"},
                        timeout=0.5,
                        allow_redirects=False,
                    ).ok
                except requests.RequestException:
                    return False

        # We hold the socket, so requests wait rather than fail while the web server restarts.
        return ChildProcess(
            "Web server",
            programs.web_command(listener, settings.WEB_PROCESSES),
            self._logs / "web.log",
            answers,
            self.url,
            pass_fds=[listener.fileno()],
        )

    def _worker(self) -> ChildProcess:
        return ChildProcess(
            "Worker",
            programs.worker_command(),
            self._logs / "worker.log",
            lambda: heartbeat(Heartbeat.Component.WORKER).is_fresh,
            "Celery, with its schedule",
            may_hang=True,
        )
