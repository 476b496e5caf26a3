"""An rlweb server, from a notebook or a script.

    from trainer.client import Client

    runs = Client().runs("cartpole training.lr < 0.01")
    runs.metrics("return_mean")

Importing this loads neither Ray nor torch, and pandas is loaded by the first frame.
"""

from trainer.client.checkpoints import Checkpoint
from trainer.client.client import Client
from trainer.client.errors import Error, Failed, NoAnswer, Refused
from trainer.client.policies import Policy
from trainer.client.runs import Run, Runs, Verdict
from trainer.client.scripts import Script
from trainer.client.stored import File, Media
from trainer.client.sweeps import Sweep

__all__ = [
    "Checkpoint",
    "Client",
    "Error",
    "Failed",
    "File",
    "Media",
    "NoAnswer",
    "Policy",
    "Refused",
    "Run",
    "Runs",
    "Script",
    "Sweep",
    "Verdict",
]
