"""Jobs on a real installation start from the fork server, and are as they would be without it."""

import json
import os
import sys

import pytest

from tests.builders import tiny
from tests.files import write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The fork server needs Linux.")

WITNESS = """
    import ctypes, json, os, pathlib, resource, sys, gymnasium, numpy, psutil, torch
    from parts import AUTHOR

    def blas_threads():
        (library,) = pathlib.Path(numpy.__file__).parents[1].glob("numpy.libs/*openblas*")
        return ctypes.CDLL(str(library)).scipy_openblas_get_num_threads64_()

    def make(notes):
        me = psutil.Process()
        facts = {
            "author": AUTHOR,
            "authors_seen": sorted(vars(gymnasium).setdefault("authors", set()) | {AUTHOR}),
            "title": me.cmdline()[0].partition(".")[0],
            "was_forked": "fork monitor" in " ".join(me.parent().cmdline()),
            "is_in_the_package": os.path.samefile(".", os.path.dirname(__file__)),
            "threads": [torch.get_num_threads(), blas_threads()],
            "hash": hash("agent"),
            "variables": {name: os.environ[name] for name in sorted(os.environ)},
            "nice": os.nice(0),
            "out_of_memory": pathlib.Path("/proc/self/oom_score_adj").read_text(),
            "files": resource.getrlimit(resource.RLIMIT_NOFILE),
            "leads_a_group": os.getpgid(0) == os.getpid(),
        }
        gymnasium.authors.add(AUTHOR)
        pathlib.Path(notes, facts["title"]).write_text(json.dumps(facts))
        print("made by", AUTHOR)
        return gymnasium.make("CartPole-v1")
"""
OF_ONE_JOB = ("RAY_JOB_ID", "PYTHONPATH", "PWD", "OLDPWD", "SHLVL", "_")


def train(rlweb, folder, author, files=None):
    """Returns the run, and what its main process and its remote runner noted of themselves."""
    notes = folder / f"notes of {author}"
    notes.mkdir()
    spec = tiny("code:witness.make", env_runners={"num_env_runners": 1})
    spec["config"]["environment"]["env_config"] = {"notes": str(notes)}
    spec["config"]["resources"] = {"num_cpus_for_main_process": 2}
    spec["config"]["debugging"] = {"seed": 1}
    spec["diagnosis"] = {"random_baseline": False}  # Its fork would overwrite the notes.
    files = {"witness.py": WITNESS, "parts.py": f"AUTHOR = {author!r}", **(files or {})}
    code = write_files(folder / author / "same-name", files)
    run = rlweb.wait(
        int(rlweb.command("train", "-", "--code", code, input=json.dumps(spec)).stdout)
    )
    assert run["state"] == "finished", run["reason"]
    titles = ("ray::AlgorithmActor", "ray::SingleAgentEnvRunner")
    return run, [json.loads((notes / title).read_text()) for title in titles]


def test_two_runs_with_different_code_of_the_same_name_do_not_mix(rlweb, tmp_path):
    for author in ("ada", "bob"):
        run, processes = train(rlweb, tmp_path, author)
        for facts in processes:
            assert (facts["author"], facts["authors_seen"]) == (author, [author])
            assert facts["was_forked"], (rlweb.data / "logs/ray.log").read_text()
            assert facts["is_in_the_package"]
            assert facts["variables"]["CUDA_VISIBLE_DEVICES"] == ""
        cpus = len(os.sched_getaffinity(0))
        assert [facts["threads"] for facts in processes] == [[2, min(2, cpus)], [1, 1]]
        assert f"made by {author}" in rlweb.ray_log(run)
    assert "made by ada" not in rlweb.ray_log(run)


@pytest.mark.full
def test_a_run_from_forks_is_the_same_as_one_from_new_processes(rlweb, tmp_path):
    forked_run, forked = train(rlweb, tmp_path, "forked")
    hides_an_import = {"farama_notifications.py": "notifications = {}"}  # Gymnasium imports it.
    new_run, new = train(rlweb, tmp_path, "new", hides_an_import)
    for one, other in zip(forked, new, strict=True):
        assert (one.pop("was_forked"), other.pop("was_forked")) == (True, False)
        for facts in (one, other):
            del facts["author"], facts["authors_seen"]
            for name in (*OF_ONE_JOB, "TORCHINDUCTOR_CACHE_DIR"):  # The first optimizer sets that.
                facts["variables"].pop(name, None)
        assert one == other
    returns = [
        [row["return_mean"] for row in rlweb.metrics(run["id"])] for run in (forked_run, new_run)
    ]
    assert returns[0] == returns[1]


def test_a_script_has_a_new_python_and_its_workers_are_forks(rlweb, tmp_path):
    script = """
        import os, sys
        print("script", "torch" in sys.modules, "TF_CPP_MIN_LOG_LEVEL" in os.environ)
        import ray, ray.rllib

        @ray.remote
        def look():
            import sys
            was_forked = "torch" in sys.modules
            from ray import tune
            return was_forked, tune.run.__code__.co_name

        print("worker", *ray.get(look.remote()))
    """
    folder = write_files(tmp_path, {"look.py": script})
    done = rlweb.command("run", folder / "look.py", "--wait", "--json")
    log = rlweb.api("GET", f"scripts/{json.loads(done.stdout)['id']}/log").text
    assert f"script False {'TF_CPP_MIN_LOG_LEVEL' in rlweb.environment}" in log
    assert "worker True run_through_the_queue" in log


def test_plan_asks_the_server_and_does_not_import_rllib(rlweb, tmp_path):
    code = write_files(tmp_path / "code", {"maze.py": "def make():\n    pass"})
    options = {"environment": {"PYTHONPROFILEIMPORTTIME": "1"}}
    spec = json.dumps(tiny("code:maze.make"))
    done = rlweb.command("plan", "-", "--code", code, input=spec, **options)
    assert done.stdout.endswith("In all 1 CPU, placed by PACK.\nFits now.\n")
    assert " rlweb.stack.plans" in done.stderr
    assert " ray.rllib" not in done.stderr
