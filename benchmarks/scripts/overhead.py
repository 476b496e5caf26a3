"""One script with one seed, by itself and under `rlweb run`: its returns, and its speed."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import listed, running_rlweb
from tests.installation import with_own_ray
from tests.scripts.test_as_alone import SCRIPT, under_rlweb

TURNS = 5
ITERATIONS = 40


def main() -> None:
    ours, alone, are_exact = [], [], []
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(SCRIPT)
        for _ in range(TURNS):
            alone.append(with_own_ray([str(script)], ITERATIONS))
            with running_rlweb() as rlweb:
                printed, stored = under_rlweb(rlweb, script, ITERATIONS)
            ours.append(printed)
            are_exact.append(stored == printed["episodes"])
    fast, plain = ([turn["steps_per_s"] for turn in side] for side in (ours, alone))
    print(f"The returns are the same: {all(t['returns'] == alone[0]['returns'] for t in ours)}")
    print(f"The {len(stored):,} stored episodes are the environment's own: {all(are_exact)}")
    print(f"Env steps per second: ratio {median(fast) / median(plain):.2f}")
    print(f"  rlweb run  {listed(fast, 0)}\n  by itself  {listed(plain, 0)}")


if __name__ == "__main__":
    main()
