"""A real `rlweb up` on a data folder of its own, for the tests and the benchmarks."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import requests
from playwright.sync_api import sync_playwright

from rlweb.stack import processes, ray_head
from trainer.spec import yaml_io

ROOT = Path(__file__).parents[1]
ENDED = ("finished", "stopped", "failed")

may_start_ray = True
"""It is False during a test that has no `ray` marker."""


def preset(slug, *, seed=None, stop=None):
    spec = yaml_io.read((ROOT / "examples" / f"{slug}.yaml").read_text())
    if seed is not None:
        spec["config"]["debugging"] = {"seed": seed}
    return spec | ({} if stop is None else {"stop": stop})


def wait_for(condition, what, timeout=180, every=0.2):
    deadline = time.monotonic() + timeout
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {timeout} s for {what}")
        time.sleep(every)
    return found


def _check_marker():
    assert may_start_ray, "A test that starts a Ray needs `pytest.mark.ray`."


class Installation:
    def __init__(self, folder, *, redis=True, program=(sys.executable, ROOT / "manage.py")):
        self.program = program
        self.folder = folder
        self.data = folder / "data"
        self.environment = os.environ | {"RLWEB_DATA_DIR": os.path.relpath(self.data)}
        self.environment["RLWEB_WEB_PROCESSES"] = "1"  # As on two cores, whatever the machine has.
        self.environment.pop("PYTHONHASHSEED", None)  # rlweb must set it for its jobs by itself.
        if not redis:
            self.environment["PATH"] = str(_programs_without("redis-server", folder / "bin"))
        self.process = None
        self.session = requests.Session()
        self.session.trust_env = False

    def command(self, *arguments, environment=None, **options):
        return subprocess.run(
            [*self.program, *map(str, arguments)],
            env=self.environment | (environment or {}),
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )

    @contextmanager
    def running(self, *arguments):
        """A command that goes on until it is ended."""
        with (self.folder / "commands.log").open("a") as log:
            command = [*self.program, *arguments]
            process = subprocess.Popen(command, env=self.environment, stdout=log, stderr=log)
        family = [psutil.Process(process.pid)]
        try:
            yield process
        finally:
            processes.kill(family)
            process.wait()

    def start(self, *arguments, cpus=2):
        _check_marker()
        with (self.folder / "up.log").open("w") as log:
            self.process = subprocess.Popen(
                [*self.program, "up", "--port=0", f"--cpus={cpus}", *arguments],
                env=self.environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        with self.process.stdout:
            self.link = self.process.stdout.readline().strip()
        assert "/sign-in/" in self.link, self.said()
        self.url = self.link.partition("/sign-in/")[0]
        self.token = self.command("token").stdout.strip()
        self.session.headers["Authorization"] = f"Bearer {self.token}"
        return self

    def said(self):
        return (self.folder / "up.log").read_text()

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGINT)
            try:
                self.process.wait(150)
            except BaseException:  # A test that fails here must not leave a Ray behind.
                processes.kill([psutil.Process(self.process.pid)])
                raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def processes(self, containing=""):
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            try:
                if containing in " ".join(process.cmdline()):
                    found.append(process)
            except psutil.NoSuchProcess:
                continue
        return found

    def api(self, method, route, **options):
        return self.session.request(method, f"{self.url}/api/v1/{route}", timeout=60, **options)

    @property
    def wiring(self):
        return json.loads((self.data / "wiring.json").read_text())

    def ray(self, route, method="GET", **options):
        wiring = self.wiring
        options["headers"] = {"Authorization": f"Bearer {wiring['ray_token']}"}
        return self.session.request(method, wiring["ray_url"] + route, timeout=60, **options).json()

    def ray_log(self, run):
        """Of its latest job, from Ray rather than from rlweb."""
        return self.ray(f"/api/jobs/{run['jobs'][-1]['submission_id']}/logs")["logs"]

    def launch(self, spec):
        response = self.api("POST", "runs", json=spec)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def run(self, pk):
        return self.api("GET", f"runs/{pk}").json()

    def wait(self, pk, until=lambda run: False, **options):
        """The run, once `until` holds of it or it has ended."""

        def look():
            run = self.run(pk)
            return run if until(run) or run["state"] in ENDED else None

        return wait_for(look, f"run {pk}", **options)

    def train(self, spec, **options):
        return self.wait(self.launch(spec), **options)

    def job(self, route, **options):
        """An evaluation or an export, once it has ended."""
        asked = self.api("POST", route, json=options).json()
        route = f"{route.rpartition('/')[2]}/{asked['id']}"
        wait_for(lambda: self.api("GET", route).json()["state"] in ENDED, route)
        return self.api("GET", route).json()

    def probe(self):
        route = f"probes/{self.api('POST', 'probes').json()['id']}"
        wait_for(lambda: self.api("GET", route).json()["has_ended"], route)
        return self.api("GET", route).json()

    def reserved(self):
        groups = self.ray("/api/v0/placement_groups?detail=true")["data"]["result"]["result"]
        return [
            [bundle["unit_resources"] for bundle in group["bundles"]]
            for group in groups
            if group["state"] != "REMOVED"
        ]

    def metrics(self, pk, **query):
        rows = csv.DictReader(io.StringIO(self.api("GET", f"runs/{pk}/metrics", params=query).text))
        return [{name: float(cell) for name, cell in row.items() if cell} for row in rows]

    def episodes(self, pk, **query):
        page = self.api("GET", f"runs/{pk}/episodes", params=query).json()
        found = page["results"]
        while page["next"]:
            page = self.session.get(page["next"], timeout=60).json()
            found += page["results"]
        return found


def _programs_without(name, folder):
    """A folder of links to everything on PATH but one program."""
    folder.mkdir(parents=True, exist_ok=True)
    for directory in filter(Path.is_dir, map(Path, os.get_exec_path())):
        for program in directory.iterdir():
            if program.name != name and not (folder / program.name).is_symlink():
                (folder / program.name).symlink_to(program)
    return folder


def with_own_ray(module, *arguments, environment=None, **options):
    """Runs Python in a process that may start a Ray, under the settings that keep it on loopback.

    Returns the JSON that it prints last.
    """
    _check_marker()
    with tempfile.TemporaryDirectory(dir="/tmp") as runtime:
        settings = ray_head.environment(Path(runtime), "0" * 64) | {"OMP_NUM_THREADS": "1"}
        settings["RAY_enable_worker_prestart"] = "0"  # Most of these scripts use no worker.
        # Each connector of RLlib looks up the source of its whole stack. Under `-m`, frozen frames
        # make that a search of every module, at a second for each Algorithm.
        done = subprocess.run(
            [sys.executable, "-Xfrozen_modules=off", *module, *map(str, arguments)],
            env=settings | {"RAY_TMPDIR": runtime} | (environment or {}),
            capture_output=True,
            text=True,
            timeout=900,
            **{"cwd": ROOT} | options,
        )
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads([line for line in done.stdout.splitlines() if line[:1] in "[{" and line][-1])


_CHROMIUM_WITHOUT = (
    # Each window would load two pages for its address bar, at most of a second of CPU.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    # This list replaces Playwright's. Of that, these call outside hosts or get in a test's way.
    *("AimEnabled", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PreconnectToSearch", "HttpsUpgrades", "PaintHolding"),
    *("HttpsFirstBalancedModeAutoEnable", "AvoidUnnecessaryBeforeUnloadCheckSync"),
    *("DestroyProfileOnBrowserClose", "AvoidCorsURLLoaderRestartOnRedirect"),
)


@contextmanager
def chromium():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    without = f"--disable-features={','.join(_CHROMIUM_WITHOUT)}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=[*quiet, without, "--disable-quic", "--disable-gpu"],
        )
        yield browser
        browser.close()
