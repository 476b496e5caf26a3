import pytest

from rlweb.experiments.editor import Editor
from rlweb.experiments.presets import presets
from rlweb.runs.models import Run
from trainer.spec.checking import check

pytestmark = pytest.mark.usefixtures("two_cpus")

TYPED = {"algorithm": "PPO", "environment.env": "CartPole-v1", "env_runners.num_env_runners": "0"}


def launch(client, typed):
    return client.post("/runs/new/edit", TYPED | typed | {"launch": ""})


@pytest.mark.parametrize("slug", presets())
def test_a_preset_passes_through_the_forms_unchanged(signed_in, slug):
    preset = presets()[slug]
    assert preset.measured in signed_in.get("/runs/new").text
    assert signed_in.get(f"/runs/new/edit?preset={slug}").status_code == 200
    assert check(Editor.from_spec(preset.data).to_spec()).spec == check(preset.data).spec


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
    assert 'id="training.lr_error"><p class="error">Expected a number above 0' in page.text
    assert 'id="training.kl_coeff_error"><p class="error">' in page.text


def test_a_value_that_the_new_algorithm_lacks_is_kept_and_marked(signed_in):
    typed = TYPED | {"algorithm": "DQN", "training.lambda_": "0.7"}
    page = signed_in.post("/runs/new/edit", typed).text
    assert 'value="0.7"' in page
    assert "DQN has no such setting" in page


def test_the_plan_labels_bundles_in_order_and_names_the_shortfall(signed_in):
    typed = {
        "env_runners.num_env_runners": "2",
        "evaluation.evaluation_num_env_runners": "1",
        "learners.num_learners": "1",
    }
    page = signed_in.post("/runs/new/check", TYPED | typed)
    roles = [bundle.role for bundle in page.context["plan"].checked.bundles]
    assert roles == [
        *("main process", "env runner 1", "env runner 2", "evaluation runner 1", "learner 1")
    ]
    assert "Can never fit.</strong> CPU: needs 5, has 2" in page.text
    assert launch(signed_in, typed).status_code == 400
