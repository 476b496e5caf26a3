"""An algorithm is added by one file, and nothing else has to know of it."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import spec
from tests.forms import sent_by
from tests.installation import ROOT
from tests.job.test_algorithms import EDITED
from tests.settings_in_use.cases import COVERED
from trainer.algorithms import ALGORITHMS, OFFERED, proper_name
from trainer.algorithms.adapter import Adapter
from trainer.conversion import dumps, files
from trainer.sources.describing import describe
from trainer.spec import yaml_io
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.fields import given_values
from trainer.spec.fields.catalog import refused_in, settings_of
from trainer.spec.fields.value_types import Choice, Yaml
from trainer.spec.validation import checking

NEWCOMER = Adapter(
    name="Dreamer",
    summary="Learns in a world model.",
    config_path="ray.rllib.algorithms.dreamerv3.DreamerV3Config",
    unread=("train_batch_size*",),
)
EDITOR = "/runs/new/edit"


@pytest.fixture
def newcomer(monkeypatch):
    """Offers DreamerV3 under another name, with the least that an adapter must say."""

    def forget():
        given_values._algorithms_with.cache_clear()
        given_values._foreign_to.cache_clear()

    monkeypatch.setitem(ALGORITHMS, NEWCOMER.name, NEWCOMER)
    monkeypatch.setitem(OFFERED, NEWCOMER.name, NEWCOMER)
    monkeypatch.setattr(checking, "ALGORITHM", Choice(tuple(OFFERED)))
    forget()
    yield
    forget()


def test_a_new_file_is_found_and_the_package_imports_neither_ray_nor_the_spec(tmp_path):
    copy = shutil.copytree(ROOT / "trainer/algorithms", tmp_path / "trainer/algorithms")
    (copy.parent / "__init__.py").touch()
    (copy / "crr.py").write_text(
        'from trainer.algorithms.adapter import Adapter\nADAPTER = Adapter(name="CRR", summary="")'
    )
    program = (
        "import sys; from trainer.algorithms import ALGORITHMS; "
        "print(*ALGORITHMS, *sys.modules.keys() & {'ray', 'torch', 'trainer.spec'})"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert set(printed.split()) == {*ALGORITHMS, "CRR"}
    assert printed.index("PPO") < printed.index("CRR") < printed.index("BC")


@pytest.mark.parametrize("name", OFFERED)
def test_an_algorithm_is_in_the_shared_training_tests_or_has_a_test_file_of_its_own(name):
    has_own_file = Path(__file__).with_name(f"test_{name.lower()}.py").exists()
    assert has_own_file or (name in EDITED and name in COVERED)


@pytest.mark.parametrize("name", ALGORITHMS)
def test_an_adapter_names_only_arguments_that_its_algorithm_has(name):
    adapter = ALGORITHMS[name]
    named = {
        *(*adapter.allowed, *adapter.help, *adapter.defaults, *adapter.derived_defaults),
        *(*adapter.required, *adapter.refused, *adapter.ignored, *adapter.needs_own_learner),
        *(*adapter.old_keys.values(), *adapter.renamed.values(), *adapter.attributes),
        *(f"training.{setting}" for setting in (*adapter.per_module, *adapter.not_per_module)),
        *(f"training.{setting}" for setting in adapter.learner_state.values()),
    }
    assert named - {*settings_of(name), *refused_in(name)} == set()


@pytest.mark.usefixtures("newcomer")
class TestANewcomer:
    def test_has_its_own_settings(self):
        assert settings_of("Dreamer")["training.horizon_H"].default == 15

    def test_an_argument_of_an_unknown_type_is_yaml_and_reaches_rllib(self):
        assert settings_of("Dreamer")["training.model_size"].kind == Yaml()
        checked = checking.check(spec("dreamer", training={"model_size": "S"}))
        assert checked.spec.algorithm == "Dreamer"
        assert algorithm_config(checked.spec).model_size == "S"

    @pytest.mark.parametrize(("typed", "value"), [("S", "S"), ("[1, 2]", "[1, 2]"), ("'1'", "'1'")])
    def test_the_editor_draws_its_form_under_its_name(self, signed_in, two_cpus, typed, value):
        post = {"algorithm": "Dreamer", "drawn-for": "Dreamer", "training.model_size": typed}
        sent = sent_by(signed_in.post(EDITOR, post | {"open": "forms"}).text)
        assert sent["algorithm"] == sent["drawn-for"] == ["Dreamer"]
        assert sent["training.model_size"] == [value]
        assert "training.clip_param" not in sent

    def test_the_converter_keeps_its_name(self):
        (converted,) = files.convert("run: dreamer\nenv: CartPole-v1\nconfig: {horizon_H: 9}")
        assert converted.spec["algorithm"] == "Dreamer"
        assert converted.spec["config"]["training"] == {"horizon_H": 9}
        dump = dumps.read(b'{"env": "CartPole-v1"}', "Dreamer_CartPole-v1_0", [])
        assert dump.spec["algorithm"] == "Dreamer"


@pytest.mark.parametrize(
    ("typed", "name"), [(" ppo ", "PPO"), ("apex_dqn", "APEX_DQN"), ("MuZero", "MuZero")]
)
def test_only_a_known_name_changes_its_case(typed, name):
    assert proper_name(typed) == name


def test_the_editor_draws_no_form_for_an_unknown_algorithm_and_loses_no_value(signed_in, two_cpus):
    text = "algorithm: MuZero\nconfig: {environment: {env: CartPole-v1}, training: {lr: 0.5}}"
    page = signed_in.post(EDITOR, {"tab": "yaml", "yaml": text, "open": "forms"}).text
    sent = sent_by(page)
    assert (sent["algorithm"], sent["other:training.lr"]) == (["MuZero"], ["0.5"])
    assert "training.clip_param" not in sent

    chosen = sent_by(signed_in.post(EDITOR, sent | {"algorithm": "DQN"}).text)
    assert chosen["drawn-for"] == ["DQN"]
    assert (chosen["training.lr"], chosen["environment.env"]) == (["0.5"], ["CartPole-v1"])


def test_an_unknown_algorithms_mapping_and_modules_pass_through_the_forms(signed_in, two_cpus):
    lineup = {"mapping": [{"agents": "*", "module": "a"}], "modules": {"a": {"kind": "random"}}}
    text = yaml_io.write(spec("MuZero") | lineup)
    sent = sent_by(signed_in.post(EDITOR, {"tab": "yaml", "yaml": text, "open": "forms"}).text)
    (written,) = sent_by(signed_in.post(EDITOR, sent | {"open": "yaml"}).text)["yaml"]
    assert {key: yaml_io.read(written)[key] for key in lineup} == lineup


@pytest.mark.parametrize("name", OFFERED)
def test_a_config_from_python_is_described_by_its_own_adapter_and_not_its_bases(name):
    config = ALGORITHMS[name].new_config().environment("Pendulum-v1").training(gamma=0.5)
    built = describe(config, type("Mine", (config.algo_class,), {}))
    assert built.algorithm == name
    assert built.values.get("training.gamma") == (None if name == "BC" else 0.5)
