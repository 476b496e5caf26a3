"""Three hosts on one machine: network namespaces on a bridge, with no route out."""

import ctypes
import os
import secrets
import shlex
import stat
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.stack import processes, ray_head
from tests.installation import ROOT

ADDRESSES = {"server": "10.77.0.1", "head": "10.77.0.2", "worker": "10.77.0.3"}
TOKEN = "7" * 64
SERVER, HEAD, WORKER = ADDRESSES.values()
RAY, LISTEN = f"http://{HEAD}:8265", (f"--host={SERVER}", "--port=8000")
ON_THE_CLUSTER = {
    "RLWEB_RAY_ADDRESS": RAY,
    "RLWEB_RAY_TOKEN": TOKEN,
    "RLWEB_URL": f"http://{SERVER}:8000",
    "RLWEB_NETWORK": "private",
}
_NOT_ON_A_NODE = ("django", "celery", "docstring_parser", "pettingzoo", "mpe2")


class Hosts:
    def __init__(self, cleanup):
        self._cleanup, self._prefix = cleanup, f"rlweb-{secrets.token_hex(3)}-"
        for name in ("switch", *ADDRESSES):
            subprocess.run(["ip", "netns", "add", self._prefix + name], check=True)
            cleanup.callback(subprocess.run, ["ip", "netns", "delete", self._prefix + name])
        self.ip("switch", "link add lan up type bridge")
        for name, address in ADDRESSES.items():
            self.ip(
                "switch", f"link add to-{name} type veth peer name eth0 netns {self._prefix}{name}"
            )
            self.ip("switch", f"link set to-{name} master lan up")
            for order in (
                f"address add {address}/24 dev eth0",
                "link set eth0 up",
                "link set lo up",
            ):
                self.ip(name, order)

    def ip(self, host, order):
        subprocess.run(["ip", "-n", self._prefix + host, *order.split()], check=True)

    def move_to(self, host):
        """This thread, and all that it starts from now on."""
        home = self._cleanup.enter_context(Path("/proc/thread-self/ns/net").open())  # noqa: SIM115
        self._cleanup.callback(_enter, home)
        with Path("/run/netns", self._prefix + host).open() as namespace:
            _enter(namespace)

    def start_ray(self, host, hidden, *options):
        """On it, `hidden` are empty folders, and there is no rlweb, nor what only rlweb needs.

        Returns a function that kills the node.
        """
        runtime = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        environment = ray_head.environment(runtime, TOKEN)
        del environment["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]
        environment["RAY_USAGE_STATS_REPORT_URL"] = "http://127.0.0.1:8999"
        environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        packages, gaps = Path(sysconfig.get_path("purelib")), runtime / "gaps"
        gaps.mkdir()
        for name in _NOT_ON_A_NODE:
            os.mknod(gaps / name, stat.S_IFCHR)  # In an overlay, this hides the name.
        mounts = [["overlay", "-o", f"lowerdir={gaps}:{packages}", "none", str(packages)]]
        mounts += [
            ["tmpfs", "none", str(each)] for each in (*hidden, ROOT / "rlweb", ROOT / "trainer")
        ]
        ray = ["ray", "start", "--block", f"--node-ip-address={ADDRESSES[host]}", *options]
        script = "".join(f"mount -t {shlex.join(each)} && " for each in mounts)
        script += f"(python -m http.server --bind 127.0.0.1 8999 & exec {shlex.join(ray)})"
        command = [
            "ip",
            "netns",
            "exec",
            self._prefix + host,
            "unshare",
            "--mount",
            "sh",
            "-c",
            script,
        ]
        process = subprocess.Popen(command, env=environment, cwd=runtime, stdout=subprocess.DEVNULL)
        family = [psutil.Process(process.pid)]

        def kill():
            processes.kill(family)
            process.wait()

        self._cleanup.callback(kill)
        return kill


def node_count():
    try:
        return len(RayClient(RAY, TOKEN).nodes())
    except RayUnavailable:
        return 0


def _enter(namespace):
    assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0


@contextmanager
def hosts():
    with ExitStack() as cleanup:
        yield Hosts(cleanup)
