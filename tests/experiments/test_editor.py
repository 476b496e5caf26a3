import codecs
import io

import pytest

from rlweb.experiments.editor import Editor
from rlweb.experiments.models import SavedPreset
from rlweb.experiments.presets import presets
from rlweb.runs.models import Run
from tests.builders import tiny
from tests.forms import sent_by
from tests.markup import condensed
from trainer.algorithms import OFFERED
from trainer.spec import yaml_io
from trainer.spec.fields.catalog import refused_in, settings_of
from trainer.spec.problems import Problems
from trainer.spec.validation.checking import check

pytestmark = pytest.mark.usefixtures("two_cpus")

TYPED = {"algorithm": "PPO", "environment.env": "CartPole-v1", "env_runners.num_env_runners": "0"}


def launch(client, typed):
    return client.post("/runs/new/edit", TYPED | typed | {"launch": ""})


@pytest.mark.parametrize("slug", presets())
def test_a_preset_passes_through_the_forms_unchanged(signed_in, slug):
    preset = presets()[slug]
    assert preset.measured in signed_in.get("/runs/new").text
    assert signed_in.get(f"/runs/new/edit?preset={slug}").status_code == 200
    assert (
        check(Editor.from_spec(preset.data).to_spec(Problems(), with_defaults=True)).spec
        == check(preset.data).spec
    )


def test_only_changed_values_go_into_the_spec(signed_in):
    launch(signed_in, {"training.lr": " 1e-3 ", "training.gamma": "0.99", "debugging.seed": "0"})
    config = Run.objects.get().spec["config"]
    assert (config["training"], config["debugging"]) == ({"lr": 0.001}, {"seed": 0})


def test_a_refused_launch_keeps_what_was_typed_and_shows_errors_at_their_fields(signed_in):
    typed = {"name": "mine", "training.lr": "-1", "training.kl_coeff": "x", "stop.return": "450"}
    page = launch(signed_in, typed | {"rule-agents": "a*", "rule-modules": "b c"})
    assert (page.status_code, Run.objects.count()) == (400, 0)
    for text in [*typed.values(), "a*", "b c"]:
        assert f'value="{text}"' in page.text
    markup = condensed(page.text)
    assert 'id="training.lr_error"><p class="error">Expected a number above 0' in markup
    assert 'id="training.kl_coeff_error"><p class="error">' in markup


def test_a_value_that_the_new_algorithm_lacks_is_kept_and_marked(signed_in):
    typed = TYPED | {"drawn-for": "PPO", "algorithm": "DQN", "training.lambda_": "0.7"}
    page = signed_in.post("/runs/new/edit", typed).text
    assert 'value="0.7"' in page
    assert "DQN has no such setting" in page


def test_the_plan_labels_bundles_in_order_and_names_the_shortfall(signed_in):
    typed = {
        "env_runners.num_env_runners": "2",
        "evaluation.evaluation_num_env_runners": "1",
        "learners.num_learners": "1",
    }
    page = signed_in.post("/runs/new/plan", TYPED | typed)
    roles = [bundle.role for bundle in page.context["plan"].checked.demand.bundles]
    assert roles == [
        *("main process", "env runner 1", "env runner 2", "evaluation runner 1", "learner 1")
    ]
    assert "Can never fit.</strong> CPU: needs 5, has 2" in page.text
    assert launch(signed_in, typed).status_code == 400


def press(client, **posted):
    return client.post("/runs/new/edit", posted)


DRAFT = {
    "name": "mine",
    "algorithm": "DQN",
    "config": {
        "environment": {"env": "x", "env_config": {"a": "007", "b": [1, {"c": None}], "d": "x\ny"}},
        "training": {
            "lr": [[0, 0.1], [9, 0]],
            "gamma": "x",
            "n_step": {"grid_search": [1, 2]},
            "gama": 1,
        },
        "rl_module": {"model_config": {"head_fcnet_hiddens": []}},
        "resources": {"num_gpus": 1},
    },
    "observations": {"frame_stack": 2},
    "mapping": [{"agents": "*", "choose": {"a": 1, "b": 2}}],
    "stop": {"metric": {"name": "a/b", "at_most": 0}},
    "seeds": 3,
}


def test_a_draft_goes_from_yaml_to_the_forms_and_back_with_its_faults(signed_in):
    page = press(signed_in, tab="yaml", yaml=yaml_io.write(DRAFT), open="forms")
    assert page.status_code == 200
    back = press(signed_in, **sent_by(page.text), open="yaml")
    assert yaml_io.read(back.context["page"].yaml) == DRAFT


def test_yaml_that_cannot_be_read_stays_in_its_tab_with_the_line(signed_in):
    page = press(signed_in, tab="yaml", yaml="# mine\na: [", open="forms")
    assert (page.status_code, sent_by(page.text)["yaml"]) == (400, ["# mine\na: ["])
    assert "Line 2" in page.text


@pytest.mark.parametrize(
    ("names", "values", "words"),
    [
        (["a", "a"], ["1", "2"], "given twice"),
        (["a"], ["[1,"], "Put text in quotes"),
        ([""], ["1"], "needs a name"),
    ],
)
def test_bad_rows_are_kept_and_nothing_is_launched(signed_in, names, values, words):
    rows = {"environment.env_config/name": names, "environment.env_config/value": values}
    page = launch(signed_in, rows)
    assert (page.status_code, Run.objects.count()) == (400, 0)
    assert words in page.text
    assert {key: sent_by(page.text)[key] for key in rows} == rows


def test_an_upload_that_names_no_algorithm_is_asked_about_and_kept(signed_in):
    upload = io.BytesIO(codecs.BOM_UTF8 + b'{"num_workers": 1, "horizon": 9}')
    page = press(signed_in, tab="old", convert="", **{"old-file": upload})
    assert "does not name its algorithm" in page.text
    page = press(signed_in, **sent_by(page.text) | {"old-algorithm": "PPO"}, convert="")
    assert sent_by(page.text)["env_runners.num_env_runners"] == ["1"]
    assert "<code>horizon</code>" in press(signed_in, **sent_by(page.text), open="yaml").text


def test_one_of_several_experiments_is_chosen(signed_in):
    text = {"old-text": "a: {run: PPO}\nb: {run: APEX}"}
    assert "holds 2 experiments" in press(signed_in, tab="old", convert="", **text).text
    page = press(signed_in, tab="old", convert="1", **text)
    assert sent_by(page.text)["algorithm"] == ["APEX"]
    assert "Set algorithm to DQN" in page.text


def test_a_saved_preset_opens_again_and_is_overwritten_only_from_itself(signed_in):
    press(signed_in, **TYPED | {"name": "<b>mine", "training.lr": "0.1"}, save="")
    assert "already has this name" in press(signed_in, **TYPED, name="<b>mine", save="").text
    preset = SavedPreset.objects.get()
    assert "&lt;b&gt;mine" in signed_in.get("/runs/new").text
    opened = sent_by(signed_in.get(f"/runs/new/edit?saved={preset.pk}").text)
    assert opened["training.lr"] == ["0.1"]
    press(signed_in, **opened | {"training.lr": "0.2"}, save="")
    assert SavedPreset.objects.get().spec["config"]["training"] == {"lr": 0.2}
    signed_in.post(f"/presets/{preset.pk}/delete")
    assert not SavedPreset.objects.exists()


def test_a_run_is_cloned_diffed_and_downloaded(signed_in):
    launch(signed_in, {"training.lr": "0.1", "training.gamma": "0.98", "name": 'a"\u00e9'})
    run = Run.objects.get()
    assert sent_by(signed_in.get(f"/runs/new/edit?run={run.pk}").text)["training.lr"] == ["0.1"]
    found = signed_in.get(f"/diff?a=run-{run.pk}&b=preset-ppo-cartpole").context["differences"]
    sides = {each.path: [(side.text, side.is_default) for side in each.sides] for each in found}
    assert sides["training.lr"] == [("0.1", False), ("0.003", False)]
    assert sides["training.num_epochs"] == [("30", True), ("8", False)]
    assert "training.gamma" not in sides
    assert yaml_io.read(signed_in.get(f"/api/v1/runs/{run.pk}/spec").text) == run.spec
    script = signed_in.get(f"/api/v1/runs/{run.pk}/spec?format=py")
    assert f".debugging(seed={run.seed})" in script.text
    assert script["Content-Disposition"] == 'attachment; filename="train-ae.py"'


@pytest.mark.parametrize("algorithm", OFFERED)
def test_every_argument_is_on_the_page_as_a_field_or_with_its_reason(signed_in, algorithm):
    page = signed_in.get(f"/runs/new/edit?algorithm={algorithm}").text
    for path in (*settings_of(algorithm), *refused_in(algorithm)):
        assert f'data-field="{path}"' in page


def test_modules_and_rules_of_each_kind_pass_through_their_rows_unchanged():
    lineup = {
        "modules": {
            "rock": {"kind": "fixed", "action": 0},
            "rng": {"kind": "random"},
            "rival": {"kind": "frozen", "model_config": {"fcnet_hiddens": [8, 8]}},
        },
        "mapping": [
            {"agents": "player_0", "module": "main", "swap": True},
            {
                "agents": "*",
                "choose": {"rock": 1, "rng": 2, "rival": 3},
                "together": True,
                "swap": True,
            },
        ],
        "self_play": {"module": "main", "against": "rng", "max_snapshots": 2},
    }
    editor = Editor.from_spec(tiny("pettingzoo:classic/rps-v2", top=lineup))
    assert {key: editor.to_spec(Problems())[key] for key in lineup} == lineup


def test_the_editor_chooses_drop_oldest_for_the_algorithms_that_have_a_queue(signed_in):
    def policy(page):
        return sent_by(page.text)["learner_queue.policy"]

    assert policy(signed_in.get("/runs/new/edit?algorithm=IMPALA")) == ["drop_oldest"]
    to_appo = TYPED | {"drawn-for": "PPO", "algorithm": "APPO"}
    assert policy(signed_in.post("/runs/new/edit", to_appo)) == ["drop_oldest"]
    back = TYPED | {"drawn-for": "APPO", "learner_queue.policy": "drop_oldest"}
    assert policy(signed_in.post("/runs/new/edit", back)) == [""]


def test_a_new_drafts_value_clip_follows_the_algorithm_and_never_overrides_a_source(signed_in):
    def redrawn(form, changes):
        return sent_by(signed_in.post("/runs/new/edit", form | changes).text)

    clip, script = "training.vf_clip_param", {"source.script": "train.py"}
    new = sent_by(signed_in.get("/runs/new/edit").text)
    dqn = redrawn(new, {"algorithm": "DQN"})
    assert [name for name in dqn if clip in name] == []
    assert redrawn(dqn, {"algorithm": "PPO"})[clip] == new[clip] != [""]
    assert redrawn(new, {clip: "50", "algorithm": "DQN"})[f"other:{clip}"] == ["50"]
    over_a_source = redrawn(new, script)
    assert over_a_source[clip] == [""]
    assert redrawn(over_a_source, {clip: new[clip]})[clip] == new[clip]
