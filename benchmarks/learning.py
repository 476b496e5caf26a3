"""Whether the fast path learns as well for each env step: rlweb's own verdict over ten seeds."""

import sys

from benchmarks.harness import running_rlweb
from tests.installation import preset

SEEDS = 10
BUDGETS = {"ppo-cartpole": 24_000, "dqn-cartpole": 14_000, "sac-pendulum": 4000}
"""The env steps of each run. They end while the return still climbs, where a gap would show."""


def spec_of(slug: str, seed: int, *, fast_path: bool) -> dict[str, object]:
    spec = preset(slug, seed=seed, stop={"env_steps": BUDGETS[slug]}) | {"fast_path": fast_path}
    if spec["algorithm"] == "DQN":
        # With longer transitions the two differ on purpose, at the end of an episode.
        spec["config"]["training"] |= {"n_step": [1, 5], "replay_buffer_config": {}}
    return spec


def main() -> None:
    with running_rlweb() as rlweb:
        for slug in sys.argv[1:] or BUDGETS:
            runs = [
                rlweb.launch(spec_of(slug, seed, fast_path=fast_path))
                for seed in range(SEEDS)
                for fast_path in (True, False)
            ]
            for pk in runs:
                run = rlweb.wait(pk, timeout=1200, every=2)
                assert run["state"] == "finished", run["reason"]
            verdict = rlweb.api("GET", "verdict", params={"run": runs, "group": "fast_path"}).json()
            print(f"{slug}: {verdict['sentence']}")
            for name in ("groups", "iqms", "improvement", "p_value"):
                print(f"  {name}: {verdict[name]}", flush=True)


if __name__ == "__main__":
    main()
