"""Plays the part of a script's Tune process, with no Ray."""

import secrets

from ray.rllib.algorithms.ppo import PPO, PPOConfig

from rlweb.runs.models import Job, Run, State
from rlweb.runs.services import lifecycle
from rlweb.scripts.models import Script
from rlweb.scripts.services import experiments
from tests.builders import default_project, iteration, report
from trainer.report import events
from trainer.report.trials import ExperimentBatch, TrialQueued, TuneSettings, TurnEnded
from trainer.sources.describing import describe
from trainer.spec.building.bundles import Demand, demand_of_config


def running_script():
    """Returns a script whose job has started."""
    spec = {"name": "train.py", "source": {"script": "train.py"}}
    job = Job.objects.create(
        kind=Job.Kind.SCRIPT, state=State.RUNNING, spec=spec, **Demand().to_data()
    )
    return Script.objects.create(job=job, project=default_project(), name=spec["name"])


def ppo(runners=0, **training):
    config = PPOConfig().environment("CartPole-v1").env_runners(num_env_runners=runners)
    return config.training(**training)


def queued(key, config=None, values=None, **fields):
    config = config or ppo(**values or {})
    usual = {
        "name": f"PPO_{key}",
        "token": secrets.token_urlsafe(32),
        "built": describe(config, PPO).model_dump(),
        "demand": demand_of_config(config, PPO).to_data(),
    }
    return TrialQueued(trial=key, values=values or {}, **usual | fields)


def ended(key, state="finished", reason="", *, goes_on=False):
    return TurnEnded(trial=key, ended=events.Ended(state=state, reason=reason), goes_on=goes_on)


class Tune:
    def __init__(self, script, trials=2, **settings):
        self.script, self.stored = script, 0
        self.settings = TuneSettings(name="PPO", trials=trials, **settings)

    def send(self, *updates, ending=None):
        batch = ExperimentBatch(
            key="0" * 32,
            settings=self.settings,
            process="main",
            first=self.stored + 1,
            updates=updates,
            ending=ending,
        )
        self.script.refresh_from_db()
        receipt = experiments.store_batch(self.script, batch)
        self.stored = receipt.stored
        return receipt

    @property
    def actions(self):
        return {key: order.action for key, order in self.send().orders.items()}

    @property
    def sweep(self):
        return self.script.sweeps.get()

    def run(self, key):
        return Run.objects.get(tune_trial__key=key)

    def train(self, key, *returns):
        """Starts the trial's turn, and reports a return for each 100 env steps."""
        run = self.run(key)
        lifecycle.move(run.job, [State.QUEUED], State.STARTING)
        started = events.Started(nodes=[], actors=[], versions={}, config={}, layers={})
        numbered = enumerate(returns, run.iteration + 1)
        results = [iteration(number, {"return_mean": value}) for number, value in numbered]
        report(run, started, *results)


def population(script):
    """Returns an experiment in which the trial `a` was twice copied from `b`."""
    tune = Tune(script, metric="merit", scheduler="PopulationBasedTraining", changes_trials=True)
    tune.send(
        *(queued(key, values={"lr": lr, "gamma": 0.9}) for key, lr in (("a", 1e-5), ("b", 1e-3)))
    )
    for lr in (8e-4, 1.2e-3):
        tune.train("a", 1, 2)
        copy = queued("a", values={"lr": lr, "gamma": 0.99}, copied_from="b")
        tune.send(ended("a", "stopped", goes_on=True), copy)
    tune.train("a", 3)
    tune.train("b", 4, 5, 6, 7, 8, 9)
    return tune
