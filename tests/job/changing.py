"""Changes Algorithms between iterations, and spies on what their optimizers and runners then use.

As a program, it runs the cases that need a Ray.
"""

import json
import os
import sys
from contextlib import contextmanager

import ray

from tests.job.continuing import delivered
from tests.settings_in_use.observing import DATASETS
from trainer import ray_internals
from trainer.job import inspection
from trainer.job.actors.algorithm_actor import AlgorithmActor
from trainer.report.calls import Assignment, Change

NEW_RATES = {
    "PPO": {"lr": 0.002},
    "APPO": {"lr": 0.002},
    "DQN": {"lr": 0.002},
    "SAC": {"actor_lr": 0.002, "critic_lr": 0.004, "alpha_lr": 0.006},
}
USED_BY_SAC = {"qf": [0.004], "qf_twin": [0.004], "policy": [0.002], "alpha": [0.006]}


@contextmanager
def built(data, checkpoint=None):
    datasets = {name: vars(dataset) for name, dataset in DATASETS.items()}
    actor = AlgorithmActor()
    actor.setup(Assignment(spec=data, seed=0, bundles=[], strategy="PACK", datasets=datasets))
    try:
        actor.build([], delivered(actor, checkpoint))
        yield actor
    finally:
        if hasattr(actor, "algorithm"):
            actor.algorithm.stop()


def change(actor, path, value, module=""):
    return actor.change(Change(id=1, path=path, module=module, value=value))


def of_learners(actor, function):
    return inspection.answers(actor.algorithm.learner_group.foreach_learner(function))


def _spy(learner):
    """Notes each optimizer's rate as each update begins, which is the one that it steps with."""
    begin, learner.rates_used = learner.before_gradient_based_update, {}

    def noting(**options):
        for module, name, optimizer in ray_internals.optimizers(learner):
            used = learner.rates_used.setdefault(module, {}).setdefault(name, [])
            if (rate := float(optimizer.param_groups[0]["lr"])) not in used:
                used.append(rate)
        begin(**options)

    learner.before_gradient_based_update = noting


def _forget(learner):
    learner.rates_used = {}


def rates_of_next_iteration(actor):
    """Returns, for each learner, the distinct rates of each module's optimizers, in order."""
    of_learners(actor, lambda one: _forget(one) if hasattr(one, "rates_used") else _spy(one))
    actor.train()
    while not all(used := of_learners(actor, lambda learner: learner.rates_used)):
        actor.train()  # A learner thread may not have had its turn.
    return used


def rates_around_a_change(data):
    """Trains for an iteration, changes each rate to a constant, and trains on."""
    rates = {f"training.{name}": rate for name, rate in NEW_RATES[data["algorithm"]].items()}
    with built(data) as actor:
        before = rates_of_next_iteration(actor)
        refusals = [change(actor, path, rate).refusal for path, rate in rates.items()]
        after = [rates_of_next_iteration(actor) for _ in range(2)]
        return {"before": before, "after": after, "refusals": refusals}


def epsilons(actor):
    """Returns the epsilon that each runner has last explored with, for training and evaluation."""

    def of_runner(runner):
        return round(float(runner.module.epsilon_schedule.get_current_value()), 6)

    groups = filter(None, (actor.algorithm.env_runner_group, actor.algorithm.eval_env_runner_group))
    return [value for group in groups for value in group.foreach_env_runner(of_runner)]


def epsilon_around_restarts(data):
    with built(data) as actor:
        group, found = actor.algorithm.env_runner_group, {}
        (runner,) = ray_internals.remote_runners(group)
        actor.train()
        change(actor, "training.epsilon", 0.25)
        for is_noticed in (True, False):
            old = ray.get(runner.apply.remote(_pid))
            ray.kill(runner, no_restart=False)
            while _pid_of(runner) in (old, None):
                pass
            if is_noticed:  # As after a call that failed, in the middle of an iteration.
                group._worker_manager.set_actor_state(1, healthy=False)
                while not actor.algorithm.restore_env_runners(group):
                    pass
            else:
                actor.train()
            found["noticed" if is_noticed else "unnoticed"] = epsilons(actor)
        return found


def _pid(_):
    return os.getpid()


def _pid_of(runner):
    try:
        return ray.get(runner.apply.remote(_pid))
    except ray.exceptions.RayActorError:
        return None


if __name__ == "__main__":
    ray.init(address="local", num_cpus=4, include_dashboard=False, log_to_driver=False)
    case = {"rates": rates_around_a_change, "restarts": epsilon_around_restarts}[sys.argv[1]]
    print("\n" + json.dumps([case(json.loads(data)) for data in sys.argv[2:]]))
