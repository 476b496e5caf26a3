"""Specs, runs and events, in few words."""

import copy
import hashlib
import io
import json
import secrets
from dataclasses import dataclass

from rlweb.accounts.models import Project
from rlweb.accounts.services import first_administrator
from rlweb.ingest import services as ingest
from rlweb.runs.models import Job, Run
from rlweb.runs.services import actions, files, lifecycle, setting_values
from trainer.report import calls, events
from trainer.spec.validation.checking import check

RELAY = "pettingzoo:rlweb/relay-v0"
RELAY_RULES = [{"agents": "pacer", "module": "steady"}, {"agents": "*", "module": "sprinter"}]
DUEL = {"mapping": [{"agents": "*", "choose": {"x": 1, "y": 1, "z": 1}}]}
NO_ID = 2**31 - 1
"""No row has this id. PostgreSQL's ids go on from test to test, and so pass any small number."""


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


def default_project():
    """A migration makes it, but a test with real transactions empties every table."""
    return Project.objects.get_or_create({"name": "Default"}, is_default=True)[0]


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
    setting_values.index(run)
    bundles = [{"role": "main process", "resources": {"CPU": 1.0}}]
    Job.objects.create(run=run, spec=data, bundles=bundles, strategy="PACK", state=state)
    return run


def duel(first, second, outcome, **fields):
    """An episode for a run with `DUEL`. The outcome is the first module's."""
    return episode(agents=[("a", first, outcome), ("b", second, -outcome)], **fields)


def iteration(number, metrics=None, **named):
    return events.Iteration(
        iteration=number, env_steps=100 * number, wall_time=number, metrics=(metrics or {}) | named
    )


def episode(total=1.0, *, length=10, evaluation=False, agents=None, info=None, **fields):
    """`agents` holds the name, module and return of each."""
    parts = agents or [("default_agent", "default_policy", total)]
    return events.EpisodeRecord(
        length=length,
        total_return=sum(paid for *_, paid in parts),
        evaluation=evaluation,
        agents=[
            events.AgentRecord(
                agent=agent, module=module, total_return=paid, steps=length, info=info or {}
            )
            for agent, module, paid in parts
        ],
        **{"env_steps": length, "truncated": False} | fields,
    )


STARTED = events.Started(nodes=[], actors=[], versions={}, config={}, layers={})


@dataclass(frozen=True)
class Uploaded:
    """Among the arguments of `report`, it stands for a job's upload of this content."""

    file: events.SentFile
    content: bytes


def sent_file(content, extension):
    """Returns a file's upload, and the description that its event carries."""
    name, sha256 = f"{secrets.token_hex(4)}.{extension}", hashlib.sha256(content).hexdigest()
    file = events.SentFile(name=name, size=len(content), sha256=sha256)
    return Uploaded(file, content), file


def checkpoint(content=b"weights", **options):
    upload, file = sent_file(content, "zip")
    return upload, events.CheckpointSaved(file=file, **options)


def data_set(content=b"steps", **told):
    """Returns the upload and the event of a data set that was recorded on CartPole."""
    upload, file = sent_file(content, "parquet")
    usual = {
        "columns": ["obs", "actions", "rewards", "new_obs", "terminateds"],
        "observations": "Box(4)",
        "actions": "Discrete(2)",
        "return_mean": 15,
        "packed": [],
    }
    return upload, events.DataSetRecorded(file=file, steps=30, episodes=2, **usual | told)


def started(job):
    lifecycle.move(job, ["queued"], "running")
    job.refresh_from_db()
    return job


def start(run):
    """Its queued job is built."""
    lifecycle.move(run.job, ["queued"], "starting")
    return report(run, STARTED)


def trained_run(returns, data=None, *, ended="stopped"):
    """Launched, with an episode and a checkpoint at each iteration."""
    run = start(actions.launch(first_administrator(), data or spec())[0])
    for number, value in enumerate(returns, start=1):
        played = events.Episodes(iteration=number, episodes=[episode(value)])
        report(run, played, iteration(number, return_mean=value), *checkpoint())
    return report(run, events.Ended(state=ended)) if ended else run


def report(run, *happened, job=None):
    job = job or run.jobs.latest("pk")
    batch = []
    for item in happened:
        if isinstance(item, Uploaded):
            files.receive_part(job, item.file.name, 0, io.BytesIO(item.content))
            files.complete_upload(job, item.file)
        else:
            batch.append(item)
    ingest.store_batch(job, calls.Batch(first=job.events_stored + 1, events=batch))
    run.refresh_from_db()
    return run


def strict_json(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(text, parse_constant=refuse)


def streamed(response):
    return b"".join(response.streaming_content).decode()
