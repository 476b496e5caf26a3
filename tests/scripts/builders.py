"""Scripts, and their runs, as they are stored while a job runs them."""

import secrets

from rlweb.packages.archives import read_zip
from rlweb.packages.services import bring
from rlweb.runs.models import LIVE, State
from rlweb.runs.services import lifecycle
from rlweb.scripts.services import actions
from rlweb.scripts.services.algorithms import add_run
from tests.builders import report, start
from tests.files import zipped
from trainer.report.calls import AlgorithmRequest
from trainer.report.events import Ended
from trainer.spec.blocks.source import BuiltConfig
from trainer.spec.building.bundles import Bundle, Demand

FILES = {"train.py": "", "tools/clean.py": "", "tools/__init__.py": "", "a.py": ""}
VALUES = {"environment.env": "corridor", "training.lr": 0.01}


def queued_script(user, *args, files=FILES, project=None, **more):
    bring(user, "mine", read_zip(zipped(files)), project)
    data = {"source": {"script": "train.py", "args": list(args)}, "code": {"package": "mine"}}
    return actions.launch(user, data | more, project)


def running_script(user, *args, **options):
    script = queued_script(user, *args, **options)
    lifecycle.move(script.job, LIVE, State.RUNNING)
    return script


def queued_run_of(script, **built):
    built = {"algorithm": "PPO", "class_name": "PPO", "values": VALUES} | built
    request = AlgorithmRequest(
        token=secrets.token_hex(16),
        built=BuiltConfig(**built).model_dump(),
        demand=Demand((Bundle("main process", {"CPU": 1.0}),)).to_data(),
        process=secrets.token_hex(4),
    )
    return add_run(script, request)


def run_of(script, *happened, **built):
    return report(start(queued_run_of(script, **built)), *happened)


def tell(script, *happened):
    """Stores events of the script's own job."""
    script.job.refresh_from_db()
    report(script, *happened, job=script.job)
    return script


def end(script, state="finished", **more):
    return tell(script, Ended(state=state, **more))
