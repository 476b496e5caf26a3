"""Training speed on one thread: rlweb, plain RLlib and Stable-Baselines3, in turn.

Give a Python that has Stable-Baselines3, and then the names of cases if not all are wanted.
"""

import sys

from benchmarks.harness import running_rlweb
from benchmarks.training.cases import CASES, MATCHED
from benchmarks.training.sides import alone, measure, under_rlweb, with_sb3

SECONDS = 8


def main() -> None:
    python, *cases = sys.argv[1:]
    with running_rlweb() as rlweb:
        for case in cases or CASES:
            sides = {"rlweb": under_rlweb(rlweb, case), "RLlib": alone(case)}
            if case in MATCHED:
                sides["SB3"] = with_sb3(python, case)
            speeds = measure(sides, SECONDS)
            ours = speeds.pop("rlweb")
            others = [f"{name} {its:,.1f} ({ours / its:.2f} times)" for name, its in speeds.items()]
            print(f"{case}: rlweb {ours:,.1f}, {', '.join(others)}", flush=True)


if __name__ == "__main__":
    main()
