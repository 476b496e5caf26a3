"""What the server makes of a Tune experiment's reports, with no Ray."""

import pytest
from ray.rllib.algorithms.ppo import PPO

from rlweb.accounts.services import first_administrator
from rlweb.cluster import selectors as cluster
from rlweb.runs.models import State
from rlweb.runs.services import actions
from rlweb.scheduler import admission, retries
from rlweb.sweeps import services as sweeps
from rlweb.sweeps.models import Sweep
from tests.builders import report
from tests.scripts.trials import Tune, ended, population, ppo, queued, running_script
from trainer.report.events import AlgorithmBuilt
from trainer.report.trials import TrialScored
from trainer.sources.describing import describe
from trainer.sources.overrides import with_overrides


@pytest.fixture
def script(client, admin, two_cpus):
    client.force_login(admin)
    return running_script()


def admit():
    admission.admit(cluster.nodes(), ray=None)


def test_trials_wait_for_their_whole_placement_group(script):
    tune = Tune(script)
    tune.send(queued("a", ppo(1), {"lr": 0.1}), queued("b", ppo(1), {"lr": 0.2}))
    assert tune.actions == {"a": "wait", "b": "wait"}
    admit()
    assert tune.actions == {"a": "train", "b": "wait"}
    tune.send(ended("a"))
    admit()
    assert tune.actions == {"b": "train"}
    assert [run.name for run in script.runs] == ["PPO_a: lr 0.1", "PPO_b: lr 0.2"]


def test_trials_that_tune_has_yet_to_make_count_in_the_progress(script, client):
    tune = Tune(script, trials=4)
    tune.send(queued("a", values={"lr": 0.1}))
    tune.train("a", 1)
    tune.send(ended("a"))
    assert client.get(f"/api/v1/sweeps/{tune.sweep.pk}/progress").json()["percent_done"] == 25
    assert "3 to come." in client.get(tune.sweep.get_absolute_url()).text


def test_a_batch_that_is_sent_again_is_stored_once(script):
    tune, updates = Tune(script), [queued("a"), ended("a", "stopped", goes_on=True)]
    tune.send(*updates)
    tune.stored = 0
    assert tune.send(*updates).stored == 2
    assert len(tune.run("a").training_jobs) == 2


def test_an_experiment_of_one_trial_is_only_a_run(script):
    Tune(script, trials=1).send(queued("a"))
    assert [run.name for run in script.runs] == [script.name]
    assert not Sweep.objects.exists()


def test_a_paused_trial_holds_no_room_and_goes_on_as_the_same_run(script):
    tune = Tune(script)
    tune.send(queued("a", ppo(1)))
    tune.train("a", 1, 2)
    tune.send(ended("a", "stopped", goes_on=True), queued("b", ppo(1)))
    admit()
    assert tune.actions == {"a": "wait", "b": "train"}
    assert (tune.run("a").state, tune.run("a").reason) == ("queued", admission.PAUSED_BY_TUNE)
    order = tune.send(ended("b"), queued("a", ppo(1))).orders["a"]
    assert (order.iteration, order.env_steps) == (2, 200)
    tune.train("a", 3)
    run = tune.run("a")
    assert (run.iteration, run.state) == (3, "running")
    assert [job.superseded_after for job in run.training_jobs] == [None, None]


def test_a_trial_that_is_stopped_as_it_pauses_or_while_paused_does_not_come_back(script):
    tune = Tune(script)
    tune.send(queued("a"), queued("b"), ended("b", "stopped", goes_on=True))
    tune.train("a", 1)
    for run in script.runs:
        actions.stop(run, first_administrator())
    assert tune.actions == {"a": "stop"}
    tune.send(ended("a", "stopped", goes_on=True), queued("a"), queued("b"))
    assert tune.actions == {}
    assert [run.state for run in script.runs] == ["stopped", "stopped"]


def test_a_trial_that_never_fits_is_refused_and_listed(api, script):
    tune = Tune(script)
    order = tune.send(queued("a", ppo(3), {"num_env_runners": 3})).orders["a"]
    assert order.action == "refuse"
    assert order.refusal.endswith("--set env_runners.num_env_runners=1")
    assert not script.runs
    assert "This can never fit" in api.get(tune.sweep.get_absolute_url()).text


def test_no_override_is_offered_for_resources_that_a_function_asks_for(script):
    request = queued("a", ppo(3), built=None)
    refusal = Tune(script).send(request).orders["a"].refusal
    assert "This can never fit" in refusal
    assert "--set" not in refusal


def test_a_trial_over_its_projects_limit_is_refused(script):
    script.project.cpu_limit = 1
    script.project.save()
    assert "limited to 1 CPU" in Tune(script).send(queued("a", ppo(1))).orders["a"].refusal


def test_the_worker_leaves_the_sweep_to_tune_until_the_script_dies(api, script):
    tune = Tune(script)
    tune.send(queued("a", values={"lr": 0.1}), ended("a"), queued("b", values={"lr": 0.2}))
    sweeps.advance_all()
    assert (tune.sweep.state, script.runs.count()) == ("running", 2)
    refusal = api.post(f"/api/v1/sweeps/{tune.sweep.pk}/seeds", {"seeds": 1}, "application/json")
    assert refusal.status_code == 409
    assert "more seeds" not in api.get(tune.sweep.get_absolute_url()).text
    retries.end(script.job, [State.RUNNING], State.FAILED, "It was killed.")
    sweeps.advance_all()
    assert (tune.sweep.state, tune.run("b").state) == ("stopped", "failed")


def test_stopping_the_sweep_stops_its_trials_and_takes_no_more(script):
    tune = Tune(script, trials=0)
    tune.send(queued("a"), queued("b"))
    tune.train("a", 1)
    sweeps.stop(tune.sweep, first_administrator())
    assert tune.send(queued("c")).should_stop
    assert (tune.actions, tune.sweep.state) == ({"a": "stop"}, "stopping")
    tune.send(ended("a"), ending="finished")
    assert [run.state for run in script.runs] == ["stopped", "stopped"]
    assert tune.sweep.state == "stopped"


def test_a_script_that_is_stopping_gets_no_trial_and_its_sweep_still_opens(api, script):
    actions.ask_to_stop(script.job, "Stopped.", force=False)
    tune = Tune(script, metric="loss", changes_trials=True)
    assert tune.send(queued("a")).should_stop
    assert not script.runs
    assert api.get(tune.sweep.get_absolute_url()).status_code == 200


def test_the_leaderboard_goes_by_tunes_metric_and_mode_and_groups_equal_trials(api, script):
    tune = Tune(script, trials=3, metric="loss", lower_is_better=True)
    for key, lr, loss in (("a", 0.1, 5), ("b", 0.2, 1), ("c", 0.2, 2)):
        tune.send(queued(key, values={"lr": lr}))
        tune.train(key, loss)
        scores = [TrialScored(trial=key, score=score) for score in (0, loss)]
        tune.send(*scores, ended(key))
    board = api.get(f"/api/v1/sweeps/{tune.sweep.pk}").json()["leaderboard"]
    assert [(row["values"], row["scores"]) for row in board] == [
        ({"lr": 0.2}, [1, 2]),
        ({"lr": 0.1}, [5]),
    ]
    page = api.get(tune.sweep.get_absolute_url())
    assert api.get(f"/compare?{page.context['comparison']}").status_code == 200


def test_any_trials_config_becomes_another_trials_under_that_ones_spec(script):
    """The second has the default rate, and values that follow from what was searched."""
    configs = {
        "a": ppo(lr=0.1, minibatch_size=10).environment(env_config={"size": 1, "map": object()}),
        "b": ppo(minibatch_size=20).environment(env_config={"size": 2, "map": object()}),
    }
    tune = Tune(script)
    tune.send(*(queued(key, config, {"scale": key}) for key, config in configs.items()))
    for key, other in ("ab", "ba"):
        run = tune.run(key)
        assert run.job.spec == run.spec
        again = with_overrides(configs[other], PPO, run.spec["config"])
        assert describe(again, PPO) == describe(configs[key], PPO)
        assert not isinstance(again.env_config["map"], str)


def test_a_functions_run_gets_its_config_once_it_trains(api, script):
    tune = Tune(script, trials=1)
    tune.send(queued("a", values={"lr": 0.1}, built=None))
    assert api.get(tune.run("a").get_absolute_url(), follow=True).status_code == 200
    built = AlgorithmBuilt(built=describe(ppo(lr=0.1), PPO).model_dump())
    report(tune.run("a"), built)
    run = tune.run("a")
    assert (run.algorithm, run.env) == ("PPO", "CartPole-v1")
    assert run.spec["config"] == {"training": {"lr": 0.1}}


def test_a_copied_trial_keeps_its_values_over_time(api, script):
    tune = population(script)
    copied, source = api.get(f"/api/v1/sweeps/{tune.sweep.pk}").json()["trials"]
    stages = [
        (one["iteration"], one["values"]["lr"], one["copied_from"]) for one in copied["stages"]
    ]
    assert stages == [(0, 1e-5, None), (2, 8e-4, source["run"]), (4, 1.2e-3, source["run"])]
    rates = [job.spec["config"]["training"]["lr"] for job in tune.run("a").training_jobs]
    assert rates == pytest.approx([1e-5, 8e-4, 1.2e-3])
