"""The charts that a run's page chooses, and the published figure on that of its return."""

import pytest

from rlweb.experiments.presets import presets
from rlweb.metrics.panels import panels_of
from rlweb.metrics.published import FIGURES, published_for
from rlweb.runs.models import Run
from rlweb.runs.services import actions
from tests import installation
from tests.builders import spec, stored_run, trained_run
from tests.source_runs import bring, config, script_runs
from trainer.spec.model import Spec

pytestmark = pytest.mark.usefixtures("two_cpus")


def test_the_chart_of_the_return_has_the_figure_and_its_source(signed_in):
    run = trained_run([20], presets()["ppo-cartpole"].data)
    chart = signed_in.get(f"/runs/{run.pk}/charts").json()["panels"][0]
    assert (chart["published"]["value"], chart["published"]["env_steps"]) == (450, 300_000)
    assert "RLlib's pass mark" in chart["published"]["source"]


def test_no_preset_changes_the_task_of_its_figure(admin):
    for slug, preset in presets().items():
        if figure := FIGURES.get((preset.data["algorithm"], Spec(preset.data).env)):
            assert published_for(actions.launch(admin, preset.data)[0]) == figure, slug


@pytest.mark.parametrize(
    "data",
    [
        spec(env="MountainCar-v0"),
        spec("SAC"),
        spec(environment={"env_config": {"sutton_barto_reward": True}}),
        spec(environment={"clip_rewards": 0.5}),
    ],
)
def test_another_task_or_algorithm_has_no_figure(admin, data):
    assert published_for(actions.launch(admin, data)[0]) is None


def test_a_run_whose_environment_may_be_another_has_no_figure(admin):
    bring()
    (of_a_script,) = script_runs(config().environment("CartPole-v1"))
    wrapped = stored_run(top={"code": {"package": "mine", "wrappers": ["main.Shaped"]}})
    imported = stored_run(origin=Run.Origin.IMPORTED)
    assert [published_for(run) for run in (of_a_script, wrapped, imported)] == [None] * 3
    assert published_for(stored_run())


def test_an_offline_runs_means_are_not_called_training(admin):
    run = stored_run(top={"algorithm": "BC"}, algorithm="BC")
    returns, lengths = panels_of(run, {"return_mean", "evaluation_return_mean", "length_mean"})
    labels = [line.label for line in (*returns.lines, *lengths.lines)]
    assert labels == ["moving mean", "each evaluation", "moving mean"]
    assert "last 100 evaluation episodes" in returns.note


def test_a_rewards_terms_are_charted_for_each_module_in_place_of_their_last_values(two_cpus):
    paths = ("prey/rewards/far", "hunter/other", "hunter/rewards/far")
    names = {f"reward_term_{kind}/{path}" for kind in ("mean", "share") for path in paths}
    names |= {"module_return_mean/prey", "module_return_mean/hunter"}
    names |= {"info_mean/rewards/far", "info_mean/caught"}
    panels = panels_of(trained_run([1], installation.preset("ppo-tag")), names)
    assert [(panel.title, [line.label for line in panel.lines]) for panel in panels[1:]] == [
        ("Reward terms of hunter: shares", ["rewards/far", "other"]),
        ("Reward terms of hunter: sums", ["rewards/far", "other"]),
        ("Reward terms of prey: shares", ["rewards/far"]),
        ("Reward terms of prey: sums", ["rewards/far"]),
        ("info_mean/caught", [""]),
    ]
