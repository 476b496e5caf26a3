"""Keys that are not text reach the user's code as they were written."""

import json
import runpy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.experiments.editor import Editor
from rlweb.runs.models import Run
from tests.builders import errors_of, spec
from tests.forms import sent_by
from tests.spec.test_reading import NUMBER_LIKE, TEXT
from trainer.conversion.files import convert
from trainer.report.calls import Assignment
from trainer.spec import sweeping, yaml_io
from trainer.spec.building.rllib_config import algorithm_config
from trainer.spec.differences import differences
from trainer.spec.model import Spec
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check

WRITTEN = '{1: a, "1": b, -2: c, 0.5: d, false: e, null: f, "null": g, deep: [{7: h}]}'
MEANT = {1: "a", "1": "b", -2: "c", 0.5: "d", False: "e", None: "f", "null": "g"}
MEANT["deep"] = [{7: "h"}]
TEXT_OF_SPEC = f"""
algorithm: PPO
config:
  environment:
    env: rlweb/Countdown-v0
  env_runners: {{num_env_runners: 0}}
  learners: {{learner_config_dict: {WRITTEN}}}
  evaluation:
    evaluation_interval: 1
"""
WITH_CODE = f"""
algorithm: PPO
code:
  package: mine
  wrappers: [{{name: mine.Wrap, args: {{table: {WRITTEN}}}}}]
  module: {{name: mine.Net, args: {{of_args: {WRITTEN}}}}}
  modules: {{0: {{model_config: {{of_code: {WRITTEN}}}}}}}
config:
  environment: {{env: "code:mine.World", env_config: {WRITTEN}}}
  rl_module: {{model_config: {{shared: {WRITTEN}}}}}
  evaluation: {{evaluation_interval: 1, evaluation_config: {{env_config: {{more: {WRITTEN}}}}}}}
modules: {{0: {{model_config: {{of_module: {WRITTEN}}}}}}}
mapping: [{{agents: "*", choose: {{0: 1, 1: 3}}}}]
"""


def as_a_job_gets(data):
    spec = check(data).valid_spec().to_data()
    sent = Assignment(spec=spec, seed=0, bundles=[], strategy="PACK", datasets={})
    return Spec(Assignment.model_validate_json(sent.model_dump_json()).spec)


def assert_all_have_their_types(spec):
    config, network = algorithm_config(spec), spec.network_of("0").model_config
    received = [
        spec.env_config,
        config.env_config,
        config.get_evaluation_config_object().env_config["more"],
        config.model_config["shared"],
        spec.recipe.wrappers[0].args["table"],
        *(network[name] for name in ("of_args", "of_code", "of_module")),
    ]
    assert list(map(repr, received)) == [repr(MEANT)] * 8
    assert spec.modules == ["0", "1"]


def through_the_forms(data):
    problems = Problems()
    typed = Editor.from_spec(data).to_spec(problems)
    assert problems.errors == {}
    return typed


@pytest.mark.parametrize(
    "journey",
    [
        lambda data: yaml_io.read(json.dumps(data)),
        lambda data: yaml_io.read(yaml_io.write(data)),
        through_the_forms,
        lambda data: sweeping.read(data | {"seeds": 2}).spec_for({}),
    ],
    ids=["JSON", "YAML", "forms", "sweep"],
)
def test_keys_keep_their_types_wherever_they_go_to_code_and_names_stay_text(journey):
    assert_all_have_their_types(as_a_job_gets(journey(yaml_io.read(WITH_CODE))))


KEYS = st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | NUMBER_LIKE
NAMES = st.sampled_from(["1", "'a'", "a: b", "-", "---", "a #b", "[a]", "*a", "true"])


@given(st.dictionaries(KEYS | NAMES, st.dictionaries(KEYS | TEXT, st.integers(), max_size=3)))
def test_any_keys_survive_a_file_json_and_the_forms(env_config):
    written = yaml_io.write({"config": {"environment": {"env_config": env_config}}})
    data = through_the_forms(yaml_io.read(json.dumps(yaml_io.read(written))))
    assert repr(Spec(data).env_config) == repr(env_config)


@pytest.mark.parametrize("pairs", ["1: a, 1.0: b", "1: a, true: b", '1: a, "!!int 1": b'])
def test_keys_that_python_takes_for_one_are_refused(pairs):
    with pytest.raises(yaml_io.Unreadable, match="given twice"):
        yaml_io.read(f"env_config: {{{pairs}}}")


def test_a_name_given_as_a_number_and_as_text_is_refused():
    with pytest.raises(yaml_io.Unreadable, match="1 is given twice"):
        yaml_io.read('modules: {1: frozen, "1": random}')


def test_a_sweep_varies_values_under_such_keys():
    sweep = sweeping.read(
        yaml_io.read("""
        config: {environment: {env_config: {prices: {1: {grid_search: [{2: 3}]}}}}}
        variants: {a: {evaluation.evaluation_config: {env_config: {4: 5}}}}
        """)
    )
    spec = Spec(sweep.spec_for(next(sweep.grid())) | {"algorithm": "PPO"})
    assert algorithm_config(spec).get_evaluation_config_object().env_config == {
        "prices": {1: {2: 3}},
        4: 5,
    }


def test_a_diff_tells_a_number_from_text():
    text = "{algorithm: PPO, config: {environment: {env_config: {%s: a}}}}"
    assert len(differences(*(Spec(yaml_io.read(text % key)) for key in ("1", "'1'")))) == 2


@pytest.mark.parametrize("source", ["env_config: {p: {1: 2}}", "c = {'env_config': {'p': {1: 2}}}"])
def test_an_old_config_keeps_them(source):
    assert Spec(convert(source, "PPO", "x")[0].spec).env_config == {"p": {1: 2}}


def test_a_dump_that_has_lost_them_gets_a_note():
    (converted,) = convert('{"env_config": {"p": {"1": 2}}}', "PPO", "CartPole-v1")
    assert "remove the quotes" in converted.notes[0].message


@pytest.mark.usefixtures("two_cpus")
def test_they_survive_rest_a_clone_a_preset_and_both_downloads(api, signed_in, tmp_path):
    def post(route, body):
        reply = api.post(f"/api/v1/{route}", body, content_type="application/yaml")
        assert reply.status_code == 201, reply.text
        return reply.json()

    first = post("runs", TEXT_OF_SPEC)
    post("runs", json.dumps(first["spec"]))
    post("runs", api.get(f"/api/v1/runs/{first['id']}/spec").text)
    for source in (f"run={first['id']}", f"saved={post('presets', TEXT_OF_SPEC)['id']}"):
        for tab in ("forms", "yaml"):
            form = sent_by(signed_in.get(f"/runs/new/edit?{source}&tab={tab}").text)
            assert signed_in.post("/runs/new/edit", form | {"launch": ""}).status_code == 302
    configs = [algorithm_config(Spec(run.job.spec)) for run in Run.objects.all()]
    script = tmp_path / "script.py"
    script.write_text(api.get(f"/api/v1/runs/{first['id']}/spec?format=py").text)
    configs.append(runpy.run_path(script)["config"])
    assert [repr(config.learner_config_dict) for config in configs] == [repr(MEANT)] * 8


@pytest.mark.parametrize("table", [{1: "a", "b": "c"}, {"1": "a"}])
def test_the_check_builds_an_installed_environment_with_them(table):
    data = yaml_io.read(yaml_io.write(spec(environment={"env_config": {"unknown": table}})))
    # Gymnasium's error repeats the arguments that it was given.
    assert repr(table) in errors_of(data)["environment.env_config"]


def test_the_sample_pays_its_price(samples):
    folder = samples / "faults" / "env-config-integer-keys"
    world = runpy.run_path(folder / "world.py")["World"]
    env = world(as_a_job_gets(yaml_io.read((folder / "spec.yaml").read_bytes())).env_config)
    env.reset()
    assert sum(env.step(0)[1] for _ in range(5)) == 5
