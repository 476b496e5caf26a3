"""Training speed on one thread: rlweb, plain RLlib and Stable-Baselines3, in turn.

Give a Python that has Stable-Baselines3, and then the names of cases if not all are wanted.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import median

from benchmarks.harness import listed, running_rlweb
from benchmarks.training.cases import CASES, MATCHED
from tests.installation import Installation, with_own_ray

HERE = Path(__file__).parent
SECONDS, TURNS = 4, 3


def on_rlweb(rlweb: Installation, case: str) -> float:
    script = HERE / "with_rllib.py"
    done = rlweb.command("run", script, "--code", HERE, "--wait", "--json", "--", case, SECONDS)
    assert done.returncode == 0, done.stdout + done.stderr
    log = rlweb.api("GET", f"scripts/{json.loads(done.stdout)['id']}/log").text
    [printed] = [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    return printed["steps_per_s"]


def on_rllib(case: str) -> float:
    return with_own_ray([str(HERE / "with_rllib.py")], case, SECONDS)["steps_per_s"]


def on_sb3(python: str, case: str) -> float:
    command = [python, HERE / "with_sb3.py", case, str(SECONDS)]
    return json.loads(subprocess.check_output(command))["steps_per_s"]


def main() -> None:
    python, *cases = sys.argv[1:]
    with running_rlweb() as rlweb:
        for case in cases or CASES:
            speeds: dict[str, list[float]] = {"rlweb": [], "RLlib": [], "SB3": []}
            for _ in range(TURNS):
                speeds["RLlib"].append(on_rllib(case))
                speeds["rlweb"].append(on_rlweb(rlweb, case))
                if case in MATCHED:
                    speeds["SB3"].append(on_sb3(python, case))
            print(f"{case}: env steps per second, and rlweb's median over each other")
            for name, values in speeds.items():
                if values:
                    ratio = median(speeds["rlweb"]) / median(values)
                    print(f"  {name:6}{median(values):8,.0f}{ratio:7.2f}  ({listed(values, 0)})")
            sys.stdout.flush()


if __name__ == "__main__":
    main()
