"""`rlweb run`, on scripts that call Tune."""

import json
import textwrap

import pytest

from tests.installation import ENDED, wait_for

PRELUDE = """
import os, time
from ray import tune
from ray.rllib.algorithms.ppo import PPO, PPOConfig

config = (
    PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=0)
    .rl_module(model_config={"fcnet_hiddens": [8]})
    .training(train_batch_size_per_learner=100, minibatch_size=100, num_epochs=1)
)
RETURN = "env_runners/episode_return_mean"
"""


class Script:
    def __init__(self, rlweb, folder, body, *options):
        self.rlweb = rlweb
        (folder / "code").mkdir()
        path = folder / "code" / "train.py"
        path.write_text(f"{PRELUDE}STORAGE = {str(folder / 'results')!r}\n{textwrap.dedent(body)}")
        done = rlweb.command("run", str(path), "--code", str(path.parent), "--json", *options)
        assert done.returncode == 0, done.stderr
        self.route = f"scripts/{json.loads(done.stdout)['id']}"

    def get(self, route=None):
        return self.rlweb.api("GET", route or self.route).json()

    @property
    def log(self):
        return self.rlweb.api("GET", f"{self.route}/log").text

    def wait(self, state="finished"):
        wait_for(lambda: self.get()["state"] in ENDED, "the script's end")
        assert self.get()["state"] == state, self.log
        return [self.rlweb.run(pk) for pk in self.get()["runs"]]

    @property
    def sweep(self):
        [newest, *_] = self.get("sweeps")["results"]
        assert set(newest["runs"]) <= set(self.get()["runs"])
        return self.get(f"sweeps/{newest['id']}")

    def checkpoints(self, run):
        return [row["iteration"] for row in self.get(f"runs/{run['id']}/checkpoints")["results"]]


def test_an_experiment_is_a_sweep_that_agrees_with_tune_on_the_best(rlweb, tmp_path):
    body = """
    config.env_runners(num_env_runners=9).training(lr=tune.grid_search([0.01, 0.02]))
    results = tune.Tuner(
        "PPO",
        param_space=config,
        tune_config=tune.TuneConfig(metric=RETURN, mode="min"),
        run_config=tune.RunConfig(storage_path=STORAGE, stop={"training_iteration": 2}),
    ).fit()
    print("lowest", results.get_best_result().metrics["env_runners"]["episode_return_mean"])
    """
    script = Script(rlweb, tmp_path, body, "--set", "env_runners.num_env_runners=0")
    runs = script.wait()
    assert [(run["state"], run["iteration"]) for run in runs] == [("finished", 2)] * 2
    assert [run["spec"]["config"]["training"] for run in runs] == [{"lr": 0.01}, {"lr": 0.02}]
    assert all(script.checkpoints(run) == [2] and rlweb.episodes(run["id"]) for run in runs)
    assert script.sweep["state"] == "finished"
    assert f"lowest {script.sweep['leaderboard'][0]['mean']}" in script.log


@pytest.mark.full
def test_a_population_that_shares_one_actor_keeps_each_runs_counts(rlweb, tmp_path):
    body = """
    from ray.tune.schedulers import PopulationBasedTraining

    class Reusable(PPO):
        def reset_config(self, new):
            self.cleanup()
            self.config = self.get_default_config().update_from_dict(new)
            self.setup(self.config)
            return True

        def step(self):
            return super().step() | {"merit": self.config.gamma}

    config.resources(num_cpus_for_main_process=3).training(gamma=tune.grid_search([0.5, 0.9]))
    scheduler = PopulationBasedTraining(
        "training_iteration", "merit", "max", perturbation_interval=2, quantile_fraction=0.5,
        hyperparam_mutations={"lr": tune.loguniform(1e-5, 1e-2)},
    )
    tune.run(
        Reusable, config=config, scheduler=scheduler, reuse_actors=True, storage_path=STORAGE,
        stop={"training_iteration": 7},
    )
    """
    script = Script(rlweb, tmp_path, body)
    runs = script.wait()
    assert [run["state"] for run in runs] == ["finished"] * 2
    for run in runs:
        assert run["env_steps"] == 100 * run["iteration"] > 400
        assert max(script.checkpoints(run)) == run["iteration"]
    worse, better = script.sweep["trials"]
    assert worse["stages"][0]["values"]["gamma"] == 0.5
    copy = worse["stages"][1]
    assert (copy["copied_from"], copy["values"]["gamma"]) == (better["run"], 0.9)
    assert runs[0]["spec"]["config"]["training"] == worse["stages"][-1]["values"]

    further = runs[0]["iteration"] + 1
    answer = rlweb.api(
        "POST", f"runs/{worse['run']}/resume", json={"stop": {"iterations": further}}
    )
    assert answer.ok, answer.text
    run = rlweb.wait(worse["run"])
    assert (run["state"], run["iteration"], run["env_steps"]) == (
        "finished",
        further,
        100 * further,
    )


@pytest.mark.full
def test_trials_that_die_raise_are_stopped_or_never_fit_leave_the_others_alone(rlweb, tmp_path):
    body = """
    def train(values):
        fate, marker = values["fate"], STORAGE + values["fate"]
        algorithm = config.training(lr=values["rate"]).build_algo()
        algorithm.train()
        tune.report({"score": 1})
        if fate == "raises":
            raise ValueError("The simulator is out of order.")
        if fate == "dies once" and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        while fate == "endless":
            algorithm.train()
        config.build_algo().train()
        tune.report({"score": 2})

    def resources(values):
        return tune.PlacementGroupFactory([{"CPU": 9 if values["fate"] == "huge" else 1}])

    fates = tune.grid_search(["endless", "raises", "dies once", "huge"])
    tune.run(
        tune.with_resources(train, resources), metric="score", mode="max", max_failures=1,
        config={"fate": fates, "rate": tune.uniform(0.01, 0.02)}, storage_path=STORAGE,
        raise_on_failed_trial=False,
    )
    """
    script = Script(rlweb, tmp_path, body)
    [endless, *_] = wait_for(lambda: script.get()["runs"], "the first trial's run")
    rlweb.wait(endless, until=lambda run: run["iteration"] > 1)
    rlweb.api("POST", f"runs/{endless}/stop")
    stopped, raised, retried, further = script.wait()
    assert (stopped["state"], max(script.checkpoints(stopped))) == ("stopped", stopped["iteration"])
    assert raised["state"] == "failed"
    assert "The simulator is out of order." in raised["reason"]
    assert (retried["state"], retried["spec"]["algorithm"]) == ("finished", "PPO")
    assert (further["state"], further["iteration"]) == ("finished", 1)
    best, *_ = board = script.sweep["leaderboard"]
    assert (best["runs"], best["mean"]) == ([retried["id"]], 2)
    assert retried["spec"]["config"]["training"]["lr"] == best["values"]["rate"]
    assert sum("This can never fit" in row["error"] for row in board) == 1


@pytest.mark.full
def test_an_experiment_is_refused_if_it_never_fits_or_searches_an_override(rlweb, tmp_path):
    body = """
    for changed in (
        config.copy().training(lr=tune.uniform(0.1, 0.2)),
        config.copy().env_runners(num_env_runners=9),
    ):
        try:
            tune.run("PPO", config=changed, storage_path=STORAGE)
        except Exception as error:
            print(error)
    """
    script = Script(rlweb, tmp_path, body, "--set", "training.lr=0.01")
    assert script.wait() == []
    assert "The script has Tune search lr" in script.log
    assert "It fits with --set env_runners.num_env_runners=3" in script.log


@pytest.mark.full
def test_stopping_the_sweep_ends_its_experiment_and_a_forced_stop_only_its_trial(rlweb, tmp_path):
    body = """
    def train(values):
        if not os.path.exists(STORAGE + "-begun"):
            open(STORAGE + "-begun", "w").close()
            time.sleep(9999)
        while True:
            time.sleep(0.1)
            tune.report({})

    whole = tune.with_resources(train, {"cpu": 4})
    tune.run(whole, num_samples=-1, max_concurrent_trials=3, storage_path=STORAGE)
    print("The script went on.")
    """
    script = Script(rlweb, tmp_path, body)
    wait_for((tmp_path / "results-begun").exists, "the first trial's hang")
    stuck, second, _ = wait_for(lambda: len(runs := script.get()["runs"]) > 2 and runs, "runs")
    assert rlweb.run(second)["state"] == "queued"
    rlweb.api("POST", f"runs/{stuck}/stop", json={"force": True})
    rlweb.wait(second, until=lambda run: run["state"] == "running")
    rlweb.api("POST", f"sweeps/{script.sweep['id']}/stop")
    assert {run["state"] for run in script.wait()} == {"stopped"}
    assert script.sweep["state"] == "stopped"
    assert "The script went on." in script.log


@pytest.mark.full
def test_a_searcher_works_and_a_synchronous_population_outlives_a_stopped_trial(rlweb, tmp_path):
    body = """
    import tempfile
    from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining
    from ray.tune.search.optuna import OptunaSearch

    def train(values):
        with tempfile.TemporaryDirectory() as folder:
            while True:
                time.sleep(0.05)
                lag = {"training_iteration": 0} if values.get("lags") else {}
                tune.report({"loss": values["x"]} | lag, checkpoint=tune.Checkpoint(folder))

    usual = {"storage_path": STORAGE, "reuse_actors": True, "stop": {"training_iteration": 4}}
    tune.run(
        train, config={"lags": tune.grid_search([True, False]), "x": 1}, **usual,
        scheduler=PopulationBasedTraining(
            "training_iteration", "loss", "min", perturbation_interval=2, synch=True,
            hyperparam_mutations={"x": [1, 2]},
        ),
    )
    analysis = tune.run(
        train, config={"x": tune.uniform(0, 1)}, num_samples=3, max_concurrent_trials=1, **usual,
        search_alg=OptunaSearch(), scheduler=ASHAScheduler(), metric="loss", mode="min",
    )
    print("best", analysis.best_config["x"])
    """
    script = Script(rlweb, tmp_path, body)
    lagging, waiting = wait_for(lambda: len(runs := script.get()["runs"]) > 1 and runs, "runs")
    rlweb.wait(waiting, until=lambda run: "Waiting for Tune" in run["reason"])
    rlweb.api("POST", f"runs/{lagging}/stop")
    assert [run["state"] for run in script.wait()] == ["stopped"] + ["finished"] * 4
    assert script.sweep["tune"]["searcher"] == "OptunaSearch"
    assert f"best {script.sweep['leaderboard'][0]['values']['x']}" in script.log


@pytest.mark.full
def test_a_copied_trial_goes_on_in_a_new_actor_and_a_failed_one_is_restored(rlweb, tmp_path):
    body = """
    from ray.tune.schedulers import PopulationBasedTraining

    def fail_once(*, algorithm, **_):
        if algorithm.config.lr != 0.01 and algorithm.iteration == 3:
            if not os.path.exists(STORAGE + "-failed"):
                open(STORAGE + "-failed", "w").close()
                raise ValueError("The simulator is out of order.")

    config.resources(num_cpus_for_main_process=3).callbacks(on_train_result=fail_once)
    config.training(lr=0.01, gamma=tune.grid_search([0.9, 0.5]))
    # Only a synchronous population has a checkpoint to copy at its first perturbation.
    scheduler = PopulationBasedTraining(
        "training_iteration", "config/gamma", "max", perturbation_interval=2, synch=True,
        quantile_fraction=0.5, hyperparam_mutations={"lr": tune.uniform(0.1, 0.2)},
    )
    tune.Tuner(
        PPO, param_space=config, tune_config=tune.TuneConfig(scheduler=scheduler),
        run_config=tune.RunConfig("mine", STORAGE, stop={"training_iteration": 3}),
    ).fit()
    tune.Tuner.restore(STORAGE + "/mine", PPO, resume_errored=True, param_space=config).fit()
    """
    script = Script(rlweb, tmp_path, body)
    source, copied, restored = script.wait()
    assert (source["state"], source["iteration"], source["env_steps"]) == ("finished", 3, 300)
    assert (copied["state"], copied["iteration"]) == ("failed", 2)
    assert "The simulator is out of order." in copied["reason"]
    assert (restored["state"], restored["iteration"], restored["env_steps"]) == ("finished", 3, 300)
    assert copied["spec"]["config"]["training"]["gamma"] == 0.9
    # Tune restores a trial with the values that it began with, and the run says so.
    assert restored["spec"]["config"]["training"] == {"gamma": 0.5, "lr": 0.01}
