"""From `rlweb train` to the first stored iteration: an unchanged package, or none."""

import json
import tempfile
import time
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness import listed, running_rlweb
from tests.files import write_files
from tests.installation import Installation, preset

POLE = """
import gymnasium

def make():
    return gymnasium.make("CartPole-v1")
"""
LAUNCHES = 7


def seconds(rlweb: Installation, spec: dict[str, Any], *options: Any) -> float:
    began = time.monotonic()
    pk = int(rlweb.command("train", "-", *options, input=json.dumps(spec)).stdout)
    assert rlweb.wait(pk, lambda run: run["iteration"], every=0.1)["iteration"]
    taken = time.monotonic() - began
    rlweb.wait(pk)
    return taken


def main() -> None:
    stock, own = (preset("ppo-cartpole", seed=0, stop={"iterations": 1}) for _ in range(2))
    own["config"]["environment"]["env"] = "code:pole.make"
    filler = {f"lib/part_{n}.py": f"def part_{n}(x):\n    return x\n" * 300 for n in range(200)}
    with running_rlweb() as rlweb, tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder), {"pole.py": POLE, "weights.bin": bytes(10_000_000), **filler})
        first = seconds(rlweb, own, "--code", folder)
        pairs = [
            (seconds(rlweb, own, "--code", folder), seconds(rlweb, stock)) for _ in range(LAUNCHES)
        ]
    ours, plain = map(list, zip(*pairs, strict=True))
    print(f"Seconds to the first iteration: ratio {median(ours) / median(plain):.2f}")
    print(f"  package {median(ours):.1f}  ({listed(ours)}); when new, {first:.1f}")
    print(f"  stock   {median(plain):.1f}  ({listed(plain)})")


if __name__ == "__main__":
    main()
