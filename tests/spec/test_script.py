import ast
import pickle
import site

import pytest

from tests.builders import RELAY, RELAY_RULES, spec, tiny
from tests.installation import with_own_ray
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.building.script import script_of
from trainer.spec.fields.catalog import settings_of, value_in
from trainer.spec.validation.checking import check

RUN = """
import importlib.util, json, pickle, runpy
made = runpy.run_path("train.py", run_name="__main__")
first = made["algorithm"].env_runner._env_to_module.connectors[:2]
ran = {"iterations": made["algorithm"].iteration, "first": [type(c).__name__ for c in first]}
found = [importlib.util.find_spec(name) is not None for name in ("rlweb", "trainer")]
if not any(found):
    made["config"].callbacks(on_environment_created=None, on_sample_end=None)
    pickle.dump(made["config"].env_runners(env_to_module_connector=None), open("config", "wb"))
print(json.dumps({"found": found, **ran}))
"""


def script(data):
    checked = check(data)
    return script_of(checked.valid_spec(), checked.agents, {}, seed=7)


@pytest.mark.ray
def test_a_ppo_script_trains_the_same_config_with_rlweb_absent(tmp_path):
    data = tiny("FrozenLake-v1", environment={"env_config": {"is_slippery": False}})
    data["config"]["training"] |= {"lr": [[0, 0.001], [500, 1e-5]], "gamma": 0.9}
    data["observations"] = {"normalize": True}
    (tmp_path / "train.py").write_text(script(data))
    # With -S, no .pth file is read, and so the installed checkout is not found.
    environment = {"PYTHONPATH": ":".join(site.getsitepackages())}
    ran = with_own_ray(["-S", "-c", RUN], environment=environment, cwd=tmp_path)
    assert ran == {
        "found": [False, False],
        "iterations": 2,
        "first": ["FlattenObservations", "MeanStdFilter"],
    }
    theirs = pickle.loads((tmp_path / "config").read_bytes())
    ours = algorithm_config(check(data).valid_spec(), seed=7)
    for path in settings_of("PPO"):
        assert value_in(theirs, path) == value_in(ours, path), path


@pytest.mark.ray
@pytest.mark.full
def test_a_multi_agent_script_trains_with_trainers_help(tmp_path):
    drawn = [RELAY_RULES[0], {"agents": "*", "choose": {"a": 1, "b": 2}}]
    data = tiny(RELAY, top={"mapping": drawn, "observations": {"frame_stack": 2}})
    (tmp_path / "train.py").write_text(script(data))
    assert with_own_ray(["-c", RUN], cwd=tmp_path)["iterations"] == 2


def test_what_a_user_typed_stays_text():
    name = '\'"""); import this  # coding: rot13 \\'
    tree = ast.parse(script(tiny("CartPole-v1", top={"name": name})))
    assert ast.get_docstring(tree) == f"{name}. Made by rlweb."
    assert "this" not in {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}


@pytest.mark.parametrize("top", [{}, {"mapping": RELAY_RULES, "modules": {"steady": "frozen"}}])
def test_a_script_keeps_the_learner_queue(top):
    top = top | {"learner_queue": {"policy": "drop_oldest", "size": 5}}
    made = {"__name__": "train"}
    exec(script(spec("APPO", RELAY if "mapping" in top else "CartPole-v1", top=top)), made)
    assert made["config"].learner_class.queue_size == 5
