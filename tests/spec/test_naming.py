"""What a spec may name beyond its package's own classes, and what those names conflict with."""

import sys

import pytest

from rlweb.experiments.editor import Editor
from rlweb.packages.contents import Contents
from rlweb.packages.selectors import Unstored
from rlweb.packages.services import bring
from rlweb.runs.models import Run
from tests.builders import RELAY, RELAY_RULES, spec
from tests.files import write_files
from trainer.job.loading import verify_names
from trainer.spec.model import Spec
from trainer.spec.paths import changed
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check
from trainer.spec.validation.forking import check_fork
from trainer.user_code import FOLDER_PREFIX, CodeError

pytestmark = pytest.mark.django_db

FILES = {
    "mine.py": b"""
import os, subprocess, PIL
import lib.worlds
import deep
from subprocess import Popen
from lib.nets import Net as Borrowed, build
from lib import hooks
from starry import *
from helper import Near
from . import Relative
Alias = lib.other.Named

class Algo(PPO): ...
class Together(MultiRLModule): ...
class Encoder(TorchRLModule): ...
class Runner(MultiAgentEnvRunner): ...
def assign(agent_id, episode): ...
def evaluate(algorithm, eval_workers): ...
def main():
    from late import Learner
""",
    "scripts/helper.py": b"class Near: ...",
}
TEAM = spec(env=RELAY, multi_agent={"policies": ["a", "b"]})
EVERYTHING = {
    "algorithm": "Custom",
    "code.algorithm": {"name": "mine.Algo", "args": {"stride": 2}},
    "code.mapping": "mine.assign",
    "code.multi_module": "mine.Together",
    "code.shared_modules": {"encoder": {"module": "mine.Encoder", "model_config": {"width": 3}}},
    "code.evaluation": "mine.evaluate",
    "code.env_runner": "mine.Runner",
    "evaluation.evaluation_interval": 2,
}
EXTERNAL = {
    "environment.env": "external",
    "external.observation_space": {"type": "Discrete", "n": 2},
    "external.action_space": {"type": "Discrete", "n": 2},
}


def package():
    return Unstored("mine", Contents(FILES))


def checked(changes, data=None):
    return check(changed(data or spec(), {"code.package": "mine", **changes}), {}, package())


@pytest.mark.parametrize(
    ("typed", "full"),
    [
        ("lib.nets.Net", "lib.nets.Net"),
        ("mine.Borrowed", "lib.nets.Net"),
        ("mine.Alias", "lib.other.Named"),
        ("lib.worlds.Maze", "lib.worlds.Maze"),
        ("lib.hooks.Hook", "lib.hooks.Hook"),
        ("late.Learner", "late.Learner"),
    ],
)
def test_a_class_that_the_package_imports_is_stored_under_its_librarys_name(typed, full):
    changes = {
        "environment.env": f"code:{typed}",
        "code.wrappers": [{"name": typed, "args": {"size": 1}}],
        "code.modules": {"default_policy": typed},
    }
    names = checked(changes).valid_spec().code_names
    assert [named.name for _, named in names] == [full] * 3
    assert not {"lib", "late", "mine"} & sys.modules.keys()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("os.system", "standard library"),
        ("subprocess.Popen", "standard library"),
        ("mine.Popen", "standard library"),
        ("mine.os.system", "has no file mine/os.py"),
        ("mine.os", "only imports os"),
        ("mine.PIL", "only imports PIL"),
        ("lib.worlds.os.system", "imports neither"),
        ("lib.worlds.inner.Maze", "imports neither"),
        ("deep.er.Maze", "imports neither"),
        ("lib.nets.Other", "imports no such library"),
        ("lib.Maze", "imports no such library"),
        ("lib.nets.build", "only a class"),
        ("mine.build", "only a class"),
        ("lib.worlds.make", "only a class"),
        ("lib.worlds.__loader__", "only a class"),
        ("starry.Maze", "imports * from starry"),
        ("mine.Maze", "defines no Maze"),
        ("helper.Near", "Did you mean scripts.helper.Near?"),
        ("mine.Relative", "only imports Relative"),
        ("gymnasium.Wrapper", "imports no such library"),
    ],
)
def test_nothing_else_can_be_named(name, cause):
    errors = checked({"environment.env": f"code:{name}", "code.callbacks": [name]}).problems.errors
    assert list(errors) == ["environment.env", "code.callbacks"]
    assert all(cause in message for (message,) in errors.values())


@pytest.fixture
def in_a_job(tmp_path, monkeypatch):
    library = """
        import gymnasium
        from gymnasium.wrappers import RecordVideo, TimeLimit
        __all__ = ["TimeLimit"]
        class Maze(gymnasium.Env): ...
        class Shell: ...
        def Run(command): ...
    """
    monkeypatch.syspath_prepend(write_files(tmp_path / "site", {"some_library.py": library}))
    monkeypatch.syspath_prepend(write_files(tmp_path / f"{FOLDER_PREFIX}0", {"json/tool.py": ""}))
    yield lambda path, name: verify_names(Spec(changed(spec(), {path: name})))
    sys.modules.pop("some_library", None)


def test_a_job_takes_a_librarys_class_only_if_it_is_of_the_settings_kind(in_a_job):
    in_a_job("environment.env", "code:some_library.Maze")
    in_a_job("code.wrappers", "some_library.TimeLimit")
    for path, name, cause in (
        ("environment.env", "code:some_library.Shell", "not a subclass of Env"),
        ("environment.env", "code:some_library.Run", "not a subclass of Env"),
        ("code.connectors", "some_library.Maze", "not a subclass of ConnectorV2"),
        ("code.mapping", "some_library.Maze", "not a subclass of anything"),
        ("code.wrappers", "some_library.RecordVideo", "only imports RecordVideo"),
        ("code.wrappers", "json.tool.main", "outside the package"),
    ):
        with pytest.raises(CodeError, match=cause):
            in_a_job(path, name)


def test_all_of_them_pass_the_check_and_the_forms_together():
    found = checked(EVERYTHING, TEAM)
    assert (found.problems.errors, found.problems.warnings) == ({}, {})
    assert (found.spec.name, found.spec.modules) == ("Algo on relay-v0", ["a", "b"])
    assert [bundle.role for bundle in found.demand.bundles] == ["main process"]
    data = found.spec.to_data()
    assert check(Editor.from_spec(data).to_spec(Problems()), {}, package()).spec.to_data() == data


def test_the_editor_suggests_each_by_its_role():
    assert package().find("mine").names() == {
        "mine.Algo": "algorithm",
        "mine.Together": "multi-module",
        "mine.Encoder": "module",
        "mine.Runner": "env runner",
        "mine.assign": "mapping function",
        "mine.evaluate": "evaluation function",
        "mine.main": "",
        "scripts.helper.Near": "",
    }


@pytest.mark.parametrize(
    ("changes", "path", "cause"),
    [
        ({"mapping": RELAY_RULES}, "code.mapping", "Keep one of them"),
        ({"self_play.module": "a", "self_play.against": "b"}, "code.mapping", "Self-play"),
        ({"self_play.module": "a", "self_play.against": "b"}, "code.shared_modules", "snapshots"),
        ({"multi_agent.policies": None}, "multi_agent.policies", "List the modules"),
        ({"environment.env": "CartPole-v1"}, "code.mapping", "has one agent"),
        ({"code.mapping": "lib.nets.Net"}, "code.mapping", "only a class"),
        ({"code.multi_module": None}, "code.shared_modules", "Nothing would run them"),
        ({"code.shared_modules": {"a": "mine.Encoder"}}, "code.shared_modules", "plays agents"),
        ({"code.shared_modules": {"e": {"model_config": {"a": 1}}}}, "code.shared_modules", "of e"),
        ({"evaluation.evaluation_interval": None}, "code.evaluation", "never be called"),
        ({"code.env_runner": {"name": "mine.Runner", "args": {"a": 1}}}, "code.env_runner", "only"),
        (EXTERNAL, "code.env_runner", "Clients step the simulator"),
        (EXTERNAL, "code.evaluation", "A client evaluates"),
        (EXTERNAL, "algorithm", "Clients can be served only"),
        ({"code.algorithm": None}, "algorithm", "Name it in code.algorithm"),
        *(
            ({"code.algorithm": {"name": "mine.Algo", "args": {name: 1}}}, "code.algorithm", name)
            for name in ("lr", "learner_class", "num_env_runners", "model_config")
        ),
        ({"source.function": "mine.main"}, "code.algorithm", "cannot be laid over a source"),
    ],
)
def test_a_conflict_is_refused_with_the_cause(changes, path, cause):
    assert cause in " ".join(checked(EVERYTHING | changes, TEAM).problems.errors[path])


@pytest.mark.parametrize(
    ("changes", "refused"),
    [
        ({"code.algorithm": {"name": "mine.Algo", "args": {"stride": 3}}}, []),
        ({"code.env_runner": None, "code.evaluation": None, "code.mapping": "mine.main"}, []),
        ({"code.algorithm": "mine.Runner"}, ["code.algorithm"]),
        ({"code.shared_modules": {"encoder": "mine.Encoder"}}, ["code.shared_modules"]),
    ],
)
def test_a_fork_may_change_what_its_weights_do_not_depend_on(changes, refused):
    parent, fork = checked(EVERYTHING, TEAM), checked(EVERYTHING | changes, TEAM)
    check_fork(fork.valid_spec(), fork.agents, parent.spec, parent.agents, problems := Problems())
    assert list(problems.errors) == refused


def test_an_algorithms_own_setting_can_be_swept(api, admin, two_cpus):
    bring(admin, "mine", Contents(FILES))
    own = {"name": "mine.Algo", "args": {"stride": {"grid_search": [1, 2]}}}
    data = spec(top={"code": {"package": "mine", "algorithm": own}, "stop": {"iterations": 1}})
    assert api.post("/api/v1/sweeps", data, content_type="application/json").status_code == 201
    strides = [run.spec["code"]["algorithm"]["args"]["stride"] for run in Run.objects.all()]
    assert sorted(strides) == [1, 2]
