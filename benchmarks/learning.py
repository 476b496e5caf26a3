"""Whether the fast path learns as well for each env step: rlweb's own verdict over ten seeds."""

import sys

from benchmarks.harness import running_rlweb
from tests.installation import preset
from trainer.spec.paths import changed

SEEDS = 10
_SMALL = {"training.train_batch_size_per_learner": 32}
CASES = {
    "ppo-cartpole": (24_000, {}),
    "sac-pendulum": (3600, _SMALL | {"reporting.metrics_num_episodes_for_smoothing": 4}),
    # With the plain buffer and longer transitions, the two differ on purpose at an episode's end.
    "dqn-cartpole": (
        14_000,
        _SMALL
        | {
            "training.n_step": [1, 5],
            "env_runners.rollout_fragment_length": "auto",
            "training.replay_buffer_config.type": "PrioritizedEpisodeReplayBuffer",
            "reporting.metrics_num_episodes_for_smoothing": 20,
        },
    ),
}
"""Each preset's env steps, which end while the return still climbs, and what is changed in it."""


def spec_of(slug: str, seed: int, *, fast_path: bool) -> dict[str, object]:
    env_steps, changes = CASES[slug]
    spec = preset(slug, seed=seed, stop={"env_steps": env_steps})
    return changed(spec, changes) | {"fast_path": fast_path}


def main() -> None:
    with running_rlweb() as rlweb:
        for slug in sys.argv[1:] or CASES:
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
