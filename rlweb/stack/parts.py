"""The four parts of an installation: how each is started, and how it shows that it is ready."""

import secrets
import shutil
import socket
import sys
from pathlib import Path

import requests
from django.conf import settings
from kombu import Connection

from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.selectors import heartbeat
from rlweb.datafolder import Wiring
from rlweb.stack import health, ray_head
from rlweb.stack.processes import Part

_PYTHON = (sys.executable, "-m")


class Parts:
    """`runtime` is a private folder whose path is short enough for sockets."""

    def __init__(self, listener: socket.socket, runtime: Path, cpus: int | None) -> None:
        self._runtime = runtime
        self._logs = settings.DATA_DIR / "logs"
        self._logs.mkdir(exist_ok=True)
        redis = shutil.which("redis-server")
        with socket.create_server(("127.0.0.1", 0)) as spare:
            ray_port = spare.getsockname()[1]
        self.wiring = Wiring(
            url=f"http://127.0.0.1:{listener.getsockname()[1]}",
            broker_url=f"redis+socket://{runtime}/redis" if redis else self._sqlite_broker(),
            ray_url=f"http://127.0.0.1:{ray_port}",
            ray_token=secrets.token_hex(32),
        )
        self.broker = self._redis(redis) if redis else None
        self.ray = self._ray(ray_port, cpus)
        self.web = self._web(listener)
        self.worker = self._worker()
        self.all = [part for part in (self.broker, self.ray, self.web, self.worker) if part]

    def _sqlite_broker(self) -> str:
        url = f"sqla+sqlite:///{self._runtime}/broker.sqlite3"
        # Made here, once: two processes that find the tables or the queue missing both create them.
        with Connection(url) as connection:
            connection.SimpleQueue("celery").close()
        return url

    def _redis(self, program: str) -> Part:
        return Part(
            "Redis",
            [program, "--port", "0", "--unixsocket", f"{self._runtime}/redis", "--save", ""],
            self._logs / "redis.log",
            lambda: health.broker_answers(self.wiring.broker_url),
            "on a private socket",
        )

    def _ray(self, port: int, cpus: int | None) -> Part:
        def has_a_node() -> bool:
            try:
                return bool(RayClient(self.wiring.ray_url, self.wiring.ray_token).nodes())
            except RayUnavailable:
                return False

        command = [*_PYTHON, ray_head.__name__, f"--port={port}", f"--temp-dir={self._runtime}"]
        return Part(
            "Ray",
            [*command, f"--cpus={cpus}"] if cpus else command,
            self._logs / "ray.log",
            has_a_node,
            "on loopback, with token authentication",
            environment=ray_head.environment(self._runtime, self.wiring.ray_token),
        )

    def _web(self, listener: socket.socket) -> Part:
        def answers() -> bool:
            with requests.Session() as session:
                session.trust_env = False
                try:
                    return session.get(f"{self.wiring.url}/sign-in", timeout=0.5).ok
                except requests.RequestException:
                    return False

        # We hold the socket, so requests wait rather than fail while the web server restarts.
        options = [f"--bind=fd://{listener.fileno()}", "--threads=8", "--timeout=120"]
        options += ["--graceful-timeout=2", "--no-control-socket"]
        return Part(
            "Web server",
            [*_PYTHON, "gunicorn", *options, "rlweb.wsgi"],
            self._logs / "web.log",
            answers,
            self.wiring.url,
            pass_fds=[listener.fileno()],
        )

    def _worker(self) -> Part:
        options = ["--pool=solo", "--beat", f"--schedule={self._runtime}/schedule"]
        options += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        return Part(
            "Worker",
            [*_PYTHON, "celery", "--quiet", "--app=rlweb.celery", "worker", *options],
            self._logs / "worker.log",
            lambda: heartbeat(Heartbeat.Part.WORKER).is_fresh,
            "Celery, with its schedule",
        )
