"""Specs, runs and events, in few words."""

import copy
import json

from rlweb.accounts.selectors import default_project
from rlweb.accounts.services import first_administrator
from rlweb.ingest import services as ingest
from rlweb.runs.models import Job, Run
from trainer.report import events
from trainer.spec.checking import check

RELAY = "pettingzoo:rlweb/relay-v0"
RELAY_RULES = [{"agents": "pacer", "module": "steady"}, {"agents": "*", "module": "sprinter"}]


def spec(algorithm="PPO", env="CartPole-v1", *, top=None, **sections):
    """With no remote runner, unless `env_runners` is given. `top` holds keys beside `config`."""
    config = {"env_runners": {"num_env_runners": 0}} | copy.deepcopy(sections)
    config["environment"] = {"env": env, **config.get("environment", {})}
    return {"algorithm": algorithm, "config": config, **(top or {})}


def tiny(env="rlweb/Countdown-v0", *, stop=None, top=None, **sections):
    """PPO with iterations of a small part of a second."""
    small = {
        "training": {"train_batch_size_per_learner": 100, "minibatch_size": 50, "num_epochs": 1},
        "rl_module": {"model_config": {"fcnet_hiddens": [8]}},
    }
    stopping = {"stop": {"iterations": 2} if stop is None else stop}
    return spec("PPO", env, top=stopping | (top or {}), **small | sections)


def errors_of(data):
    return {path: " ".join(found) for path, found in check(data, {}).problems.errors.items()}


def warnings_of(data):
    checked = check(data)
    assert checked.problems.errors == {}
    return {path: " ".join(found) for path, found in checked.problems.warnings.items()}


def stored_run(name="run", state="running", top=None, **fields):
    data = spec(top={"name": name, **(top or {})})
    run = Run.objects.create(
        project=default_project(),
        owner=first_administrator(),
        name=name,
        spec=data,
        seed=0,
        state=state,
        **{"algorithm": "PPO", "env": "CartPole-v1"} | fields,
    )
    bundles = [{"role": "main process", "resources": {"CPU": 1.0}}]
    Job.objects.create(run=run, spec=data, bundles=bundles, strategy="PACK", state=state)
    return run


def iteration(number, metrics=None, **named):
    return events.Iteration(
        iteration=number, env_steps=100 * number, wall_time=number, metrics=(metrics or {}) | named
    )


def episode(total=1.0, *, length=10, evaluation=False, agents=None):
    """`agents` holds the name, module and return of each."""
    parts = agents or [("default_agent", "default_policy", total)]
    return events.EpisodeRecord(
        env_steps=length,
        length=length,
        total_return=sum(paid for *_, paid in parts),
        evaluation=evaluation,
        truncated=False,
        agents=[
            events.AgentRecord(agent=agent, module=module, total_return=paid, steps=length)
            for agent, module, paid in parts
        ],
    )


def report(run, *happened):
    job = run.jobs.latest("pk")
    ingest.store(job, events.Batch(first=job.events_stored + 1, events=list(happened)))
    run.refresh_from_db()
    return run


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def streamed(response):
    return b"".join(response.streaming_content).decode()
