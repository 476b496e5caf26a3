"""The throughput of a run on rlweb, beside that of a plain RLlib script."""

from statistics import median

from benchmarks.harness import as_script, listed, on_rlweb, running_rlweb
from tests.installation import preset


def main() -> None:
    ours, plain = [], []
    with running_rlweb() as rlweb:
        for seed in range(5):
            spec = preset("ppo-cartpole", seed=seed * 100, stop={"iterations": 60})
            ours.append(on_rlweb(rlweb, spec))
            plain.append(as_script(spec))
    a, b = ([timing.steps_per_s for timing in side] for side in (ours, plain))
    print(f"Env steps per second: ratio {median(a) / median(b):.2f}")
    print(f"  rlweb  {median(a):,.1f}  ({listed(a)})\n  script {median(b):,.1f}  ({listed(b)})")


if __name__ == "__main__":
    main()
