"""The speed of one script by itself, and under `rlweb run` with none of RLlib's parts replaced."""

from statistics import median

from benchmarks.harness import listed, running_rlweb
from benchmarks.training.sides import alone, measure, under_rlweb

CASE, SECONDS, REPEATS = "ppo-cartpole", 20, 3


def main() -> None:
    ratios = []
    with running_rlweb() as rlweb:
        sides = {"rlweb": under_rlweb(rlweb, CASE, "--no-fast-path"), "alone": alone(CASE)}
        for _ in range(REPEATS):
            speeds = measure(sides, SECONDS)
            ratios.append(speeds["rlweb"] / speeds["alone"])
            print(f"Env steps per second: {speeds['rlweb']:,.0f}, and alone {speeds['alone']:,.0f}")
    print(f"Ratio {median(ratios):.2f}  ({listed(ratios, 2)})")


if __name__ == "__main__":
    main()
