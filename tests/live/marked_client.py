"""The example client, with a mark at the end of each observation: URL KEY MARK [options]."""

import runpy
import sys
from pathlib import Path

import gymnasium
import numpy as np

mark, make = float(sys.argv.pop(3)), gymnasium.make
gymnasium.make = lambda name: gymnasium.wrappers.TransformObservation(
    make(name), lambda seen: np.append(seen, mark), None
)
runpy.run_path(
    str(Path(__file__).parents[2] / "examples/external_cartpole.py"), run_name="__main__"
)
