"""A package with a script and a function, and what jobs report of the configs that they build."""

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.algorithms.ppo import PPOConfig

from rlweb.accounts.services import first_administrator
from rlweb.ingest import services as ingest
from rlweb.packages import services as packages
from rlweb.packages.archives import read_zip
from rlweb.runs.models import Job, State
from rlweb.runs.services import lifecycle
from rlweb.scripts.services import actions as scripts
from rlweb.scripts.services.algorithms import add_run
from tests.builders import STARTED, checkpoint, iteration, report
from tests.files import zipped
from trainer.report import calls, events
from trainer.sources.describing import describe
from trainer.spec.building.bundles import demand_of_config

FILES = {
    "train.py": b"raise SystemExit('This ran in the server.')",
    "main.py": b"def build(agents=1): pass\nraise SystemExit('This ran in the server.')",
}
SCRIPT = {"source": {"script": "train.py", "args": ["--level", "3"]}, "code": {"package": "mine"}}
FUNCTION = {
    "source": {"function": "main.build", "args": {"agents": 2}},
    "code": {"package": "mine"},
}


def bring():
    packages.bring(first_administrator(), "mine", read_zip(zipped(FILES)))


def config(runners=0, **training):
    """Returns a config on an environment that only its script has registered."""
    built = PPOConfig().environment("corridor", env_config={"size": 5, "walls": 2})
    return built.env_runners(num_env_runners=runners).training(**{"lr": 0.01} | training)


class Mine(Algorithm):
    """It is built on none of RLlib's algorithms."""


def own_config():
    return AlgorithmConfig(algo_class=Mine).environment("corridor")


def described(built):
    demand = demand_of_config(built, built.algo_class)
    return {"built": describe(built, built.algo_class).model_dump(), "demand": demand.to_data()}


def end_reading(built=None, *, ending=None, changes=None):
    """The oldest live reading finds this config, or else it ends as given."""
    job = Job.objects.filter(kind="read", state__in=["queued", "starting"]).earliest("pk")
    lifecycle.move(job, [State.QUEUED], State.STARTING)
    happened = ending or [
        events.SourceRead(**described(built or config()) | (changes or {}), agents=[]),
        events.Ended(state="finished"),
    ]
    ingest.store_batch(job, calls.Batch(first=1, events=happened))
    return job


def script_runs(*configs, **more):
    """Returns the ended runs, each with a checkpoint, of a script that trains these in turn."""
    script = scripts.launch(first_administrator(), SCRIPT | more)
    lifecycle.move(script.job, [State.QUEUED], State.RUNNING)
    runs = []
    for number, built in enumerate(configs):
        token = f"{script.pk}-{number}".ljust(32, "x")
        run = add_run(script, calls.AlgorithmRequest(token=token, process="p", **described(built)))
        lifecycle.move(run.job, [State.QUEUED], State.STARTING)
        ended = events.Ended(state="finished", reason="The script is done with it.")
        runs.append(report(run, STARTED, iteration(1, return_mean=1.0), *checkpoint(), ended))
    lifecycle.move(script.job, [State.RUNNING], State.FINISHED)
    return runs
