"""Names in a package, masks and ids, as they are checked before launch."""

import pytest

from rlweb.packages.contents import Contents
from rlweb.packages.selectors import Unstored
from tests.builders import errors_of, spec, warnings_of
from trainer.conversion.files import convert
from trainer.envs import ids
from trainer.spec.validation.checking import check

FILES = {
    "maze.py": b"from os import system\nfrom nets import Net\nclass Maze(Env): ...",
    "nets.py": b"class Net(RLModule): ...",
    "broken.py": b"class Env:\n  def step(self)\n",
    "trainer.py": b"class Mine: ...",
}
TIC_TAC_TOE = "pettingzoo:classic/tictactoe-v3"
ONE_MODULE = {"mapping": [{"agents": "*", "module": "player"}]}


def checked(env="code:maze.Maze", config=None, **code):
    data = spec(env=env, top={"code": {"package": "maze", **code}}, **config or {})
    return check(data, {}, Unstored("maze", Contents(FILES)))


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("given", "path", "cause"),
    [
        ({"env": "code:broken.Env"}, "environment.env", "broken.py: A syntax error in line 2"),
        (
            {"env": "code:maze.system"},
            "environment.env",
            "os.system is of Python's standard library",
        ),
        ({"env": "code:shutil.rmtree"}, "environment.env", "maze has no file shutil.py"),
        ({"env": "code:maze.Maze.step"}, "environment.env", "has no file maze/Maze.py"),
        (
            {"env": "code:maze.Mace"},
            "environment.env",
            "no Mace at its top level. Did you mean maze.Maze",
        ),
        ({"env": "maze.Maze"}, "environment.env", "Did you mean code:maze.Maze?"),
        (
            {"module": "maze.Net"},
            "code.module",
            "only imports Net, as nets.Net. Did you mean nets.Net?",
        ),
        ({"callbacks": ["trainer.Mine"]}, "code.callbacks", "rlweb's own package"),
        ({"modules": {"default_policy": "nets.No"}}, "code.modules", "defines no No"),
        ({"modules": {"nobody": "nets.Net"}}, "code.modules", "There is no module nobody"),
        ({"module": {"name": "nets.Net", "arg": {}}}, "code.module", "Did you mean args?"),
        ({"callback": ["nets.Net"]}, "code.callback", "Did you mean callbacks?"),
        ({"requirements": True}, "code.requirements", "has no requirements.txt"),
        (
            {"config": {"rl_module": {"model_config": {"a": 1}}}},
            "rl_module.model_config.a",
            "no such",
        ),
    ],
)
def test_a_wrong_name_is_refused_at_its_field_with_the_cause(given, path, cause):
    errors = checked(**given).problems.errors
    assert list(errors) == [path]
    assert cause in errors[path][0]


@pytest.mark.django_db
@pytest.mark.parametrize("typed", ["nets.Net", " nets:Net", "nets.py:Net", "code:nets.Net"])
def test_a_name_may_be_spelt_as_people_do_and_frees_the_model_config(typed):
    model = {"rl_module": {"model_config": {"width": 3, "lstm_cell_size": 8}}}
    found = checked(config=model, module=typed)
    assert found.valid_spec().get("code.module") == "nets.Net"
    assert list(found.problems.warnings) == ["code.package"]  # Of trainer.py.


@pytest.mark.parametrize(
    "data",
    [
        spec("DQN", "Taxi-v3"),
        spec("SAC", TIC_TAC_TOE, top=ONE_MODULE),
    ],
)
def test_an_algorithm_that_would_ignore_a_mask_is_refused_by_name(data):
    assert f"action mask, which {data['algorithm']} would ignore" in errors_of(data)["algorithm"]
    assert "algorithm" not in errors_of(data | {"observations": {"action_mask": False}})


def test_a_turn_based_game_with_masks_needs_only_its_mapping():
    assert warnings_of(spec("PPO", TIC_TAC_TOE, top=ONE_MODULE)) == {}


@pytest.mark.parametrize(("env", "extra"), [("ALE/Pong-v5", "atari"), ("Hopper-v5", "mujoco")])
def test_without_its_extra_an_environment_says_what_to_install(env, extra, monkeypatch):
    monkeypatch.setattr(ids, "find_spec", lambda name: None)
    assert f"pip install -e '.[{extra}]'" in errors_of(spec(env=env))["environment.env"]


@pytest.mark.parametrize(
    ("old", "today"),
    [
        ("Pendulum-v0", "Pendulum-v1"),
        ("HalfCheetah-v3", "HalfCheetah-v5"),
        ("LunarLander-v2", "LunarLander-v3"),
        ("PongDeterministic-v4", "ALE/Pong-v5"),
        ("ale_py:ALE/Pong-v5", "ALE/Pong-v5"),
    ],
)
def test_todays_version_of_a_retired_id_is_offered(old, today):
    (found,) = convert(f"{{run: PPO, env: '{old}'}}")
    assert any(f"Today's version is {today}" in note.message for note in found.notes)
    assert check(found.spec).problems.fixes["environment.env"] == {"environment.env": today}


def test_the_converter_turns_on_preprocessing_for_atari_ids_only():
    config = "config: {model: {dim: 42}, clip_rewards: true}"
    (atari,) = convert(f"{{run: PPO, env: BreakoutNoFrameskip-v4, {config}}}")
    assert atari.spec["observations"] == {"atari": True, "atari_size": 42}
    assert atari.spec["config"]["environment"] == {
        "env": "BreakoutNoFrameskip-v4",
        "clip_rewards": True,
    }
    (other,) = convert(f"{{run: PPO, env: CartPole-v0, {config}}}")
    assert ("observations" in other.spec, [note.key for note in other.notes]) == (
        False,
        ["model.dim"],
    )
