"""A real fork server, with no Ray, beside a new Python that is given the same command."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.files import write_files
from tests.installation import ROOT, wait_for
from trainer import renaming
from trainer.forking import client

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The fork server needs Linux.")

FACTS = """
    import json, os, signal, sys
    was_forked = "torch" in sys.modules
    print(json.dumps({
        "was_forked": was_forked,
        "name": [__name__, os.path.abspath(__file__), sys.argv[1:]],
        "folder": os.getcwd(),
        "path": [folder for folder in sys.path if "thirdparty_files" not in folder],
        "hash": hash("agent"),
        "input": sys.stdin.read(),
        "variables": [os.environ.get(name) for name in ("RAY_JOB_ID", "OMP_NUM_THREADS", "MINE")],
        "signals": [str(signal.getsignal(n)) for n in (signal.SIGINT, signal.SIGCHLD)],
    }))
    print("to stderr", file=sys.stderr)
    sys.exit(3)
"""
WAITS = """
    import os, signal, subprocess, sys
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    assert "torch" in sys.modules
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    print(os.getpid(), child.pid, flush=True)
    sys.stdin.read()
"""


class Server:
    def __init__(self, folder, path):
        self.folder = Path(folder)
        self.variables = os.environ | {"TMPDIR": folder, "PYTHONHASHSEED": "0"}
        self.variables |= {"PYTHONPATH": os.pathsep.join(map(str, path)), "PYTHONUSERBASE": folder}
        self.variables.pop("OMP_NUM_THREADS", None)
        command = [sys.executable, "-u", Path(client.__file__).with_name("server.py")]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, env=self.variables, stdout=log)

    def await_forks(self):
        """On a busy machine, the imports may outlast a client's patience."""
        write_files(self.folder / "ready", {"main.py": FACTS})

        def forks():
            assert self.process.poll() is None, "The server has exited."
            return facts(self.run(self.folder / "ready"))["was_forked"]

        wait_for(forks, "the imports")

    def options(self, folder, variables):
        path = {"PYTHONPATH": f"{folder}{os.pathsep}{self.variables['PYTHONPATH']}"}
        return {"cwd": folder, "env": self.variables | path | variables, "text": True}

    def run(self, folder, arguments=("main.py",), python=None, **variables):
        command = [*(python or client.command()), *arguments]
        options = self.options(folder, variables)
        return subprocess.run(command, input="typed", capture_output=True, timeout=120, **options)

    @contextmanager
    def waiting_fork(self, folder):
        """Gives the client, its fork, and a child of the fork."""
        write_files(folder, {"main.py": WAITS})
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [*client.command(), "main.py"]
        with subprocess.Popen(command, **pipes, **self.options(folder, {})) as stand_in:
            pids = map(int, stand_in.stdout.readline().split())
            yield stand_in, *map(psutil.Process, pids)

    def said(self):
        return (self.folder / "log").read_text()


@contextmanager
def running_server(*libraries):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        server = Server(folder, [ROOT, *libraries])
        try:
            server.await_forks()
            yield server
        finally:
            server.process.kill()
            server.process.wait()


@pytest.fixture(scope="module")
def server():
    with running_server() as server:
        yield server


def facts(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("arguments", [["job/__main__.py", "a b"], ["-m", "job", "a b"]])
def test_a_fork_is_as_a_new_python_would_be(server, tmp_path, arguments):
    write_files(tmp_path, {"job/__init__.py": "", "job/__main__.py": FACTS})
    forked = server.run(tmp_path, arguments, RAY_JOB_ID="02")
    new = server.run(tmp_path, arguments, python=[sys.executable], RAY_JOB_ID="02")
    assert facts(forked) == facts(new) | {"was_forked": True}
    assert (forked.returncode, forked.stderr) == (new.returncode, new.stderr) == (3, "to stderr\n")


def test_forks_share_no_modules_no_changes_and_no_random_numbers(server, tmp_path):
    program = """
        import json, random, sys, numpy, torch, mine
        before = getattr(numpy, "left_behind", None)
        numpy.left_behind = mine.NAME
        drawn = [random.random(), numpy.random.rand(), torch.rand(2).tolist()]
        print(json.dumps([mine.NAME, before, "ray.rllib" in sys.modules, drawn]))
    """
    seen = []
    for name in ("one", "two"):
        write_files(tmp_path / name, {"main.py": program, "mine.py": f"NAME = {name!r}"})
        seen.append(facts(server.run(tmp_path / name)))
    assert [each[:3] for each in seen] == [["one", None, True], ["two", None, True]]
    assert all(one != two for one, two in zip(seen[0][3], seen[1][3], strict=True))


@pytest.mark.parametrize(
    ("files", "variables", "reason"),
    [
        ({}, {"MINE": "1"}, "its own MINE"),
        ({}, {"PYTHONHASHSEED": "1"}, "its own PYTHONHASHSEED"),
        ({}, {"OMP_NUM_THREADS": "2"}, "its own OMP_NUM_THREADS"),
        ({}, {"__RAY_WORKER_PROCESS_SETUP_HOOK_ENV_VAR": "mine.hook"}, "a setup hook"),
        ({"gymnasium/__init__.py": ""}, {}, "its own module gymnasium"),
        ({"trainer.py": ""}, {}, "its own module trainer"),
        ({"sitecustomize.py": ""}, {}, "its own module sitecustomize"),
    ],
)
def test_what_could_change_the_imports_gets_a_new_python(
    server, tmp_path, files, variables, reason
):
    write_files(tmp_path, {"main.py": FACTS, **files})
    new = server.run(tmp_path, python=[sys.executable], **variables)
    assert facts(server.run(tmp_path, **variables)) == facts(new)
    assert server.said().endswith(f"{reason}.\n") or f"{reason}," in server.said()


def test_a_folder_of_data_hides_no_module(server, tmp_path):
    write_files(tmp_path, {"main.py": FACTS, "tree/leaves.csv": "", "yaml.txt": ""})
    assert facts(server.run(tmp_path))["was_forked"]


def test_a_project_has_its_own_trainer_beside_the_renamed_copy(server, tmp_path):
    program = """
        import inspect, sys, trainer.maze
        from rlweb_trainer.job import garbage
        inspect.stack()
        print("torch" in sys.modules, [name for name in sys.modules if name[:8] == "trainer."])
    """
    ours = {path: source.decode() for path, source in renaming.renamed_files().items()}
    write_files(tmp_path / "ours", ours | {"sitecustomize.py": "import rlweb_trainer"})
    project = write_files(tmp_path / "project", {"main.py": program, "trainer/maze.py": ""})
    path = os.pathsep.join(map(str, [tmp_path / "ours", ROOT]))
    done = server.run(project, PYTHONPATH=path)
    assert done.stdout == "True ['trainer.maze']\n", done.stderr


def test_with_no_server_the_client_becomes_a_new_python(server, tmp_path):
    write_files(tmp_path, {"main.py": FACTS})
    done = server.run(tmp_path, TMPDIR=str(tmp_path))
    assert (facts(done)["was_forked"], facts(done)["input"], done.returncode) == (False, "typed", 3)


def test_a_signal_to_the_client_reaches_the_fork(server, tmp_path):
    with server.waiting_fork(tmp_path) as (stand_in, _, _):
        stand_in.terminate()
        assert stand_in.wait(60) == 7


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGUSR1])
def test_the_client_dies_as_its_fork_did(server, tmp_path, number):
    with server.waiting_fork(tmp_path) as (stand_in, fork, _):
        fork.send_signal(number)
        assert stand_in.wait(60) == -number


@pytest.mark.parametrize("victim", ["client", "monitor"])
def test_a_fork_and_its_children_do_not_outlive_their_watchers(server, tmp_path, victim):
    with server.waiting_fork(tmp_path) as (stand_in, fork, child):
        child.suspend()  # It would otherwise end by itself, once its input closes.
        (stand_in if victim == "client" else fork.parent()).kill()
        assert stand_in.wait(60) == -signal.SIGKILL
        wait_for(lambda: has_ended(fork) and has_ended(child), "the fork to end", timeout=60)


@pytest.mark.full
def test_the_server_starts_again_for_new_packages_and_forks_outlive_it(tmp_path):
    with running_server() as server, server.waiting_fork(tmp_path / "old") as (stand_in, _, _):
        version = "{}.{}".format(*sys.version_info)
        (server.folder / f"lib/python{version}/site-packages").mkdir(parents=True)
        write_files(tmp_path, {"main.py": FACTS})
        assert not facts(server.run(tmp_path))["was_forked"]
        assert "The installed packages have changed" in server.said()
        server.await_forks()
        server.process.kill()
        server.process.wait()
        assert not facts(server.run(tmp_path))["was_forked"]
        stand_in.terminate()
        assert stand_in.wait(60) == 7


@pytest.mark.full
def test_a_library_that_is_edited_in_place_is_imported_again(tmp_path):
    module = "farama_notifications"  # Gymnasium imports it.
    library = write_files(tmp_path / "library", {f"{module}.py": "notifications = {}"})
    job = write_files(
        tmp_path / "job", {"main.py": f"from {module} import *; print(notifications)"}
    )
    with running_server(library) as server:
        assert server.run(job).stdout == "{}\n"
        write_files(library, {f"{module}.py": "notifications = {'edited': 1}"})
        assert server.run(job).stdout == "{'edited': 1}\n"
