"""One script with one seed, by itself and under `rlweb run`: its returns, and its speed."""

import json
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.harness import listed, running_rlweb
from tests.installation import with_own_ray

TURNS = 3
SCRIPT = """
import json, time
import ray
from ray.rllib.algorithms.ppo import PPOConfig

ray.init(address="local", include_dashboard=False)
algorithm = (
    PPOConfig().environment("CartPole-v1").debugging(seed=1)
    .env_runners(num_env_runners=0, num_envs_per_env_runner=16)
    .training(train_batch_size_per_learner=2048, minibatch_size=512, num_epochs=8, lr=0.001)
    .rl_module(model_config={"fcnet_hiddens": [64, 64]})
).build_algo()
algorithm.train()
began = time.monotonic()
returns = [repr(algorithm.train()["env_runners"]["episode_return_mean"]) for _ in range(30)]
print(json.dumps({"steps_per_s": 30 * 2048 / (time.monotonic() - began), "returns": returns}))
"""


def main() -> None:
    ours, alone = [], []
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(SCRIPT)
        for _ in range(TURNS):
            alone.append(with_own_ray([str(script)]))
            with running_rlweb() as rlweb:
                pk = rlweb.command("run", script, "--wait").stdout.strip()
                log = rlweb.api("GET", f"scripts/{pk}/log").text
            ours += [json.loads(line) for line in log.splitlines() if line.startswith("{")]
    fast, plain = ([turn["steps_per_s"] for turn in side] for side in (ours, alone))
    print(f"The returns are the same: {all(t['returns'] == alone[0]['returns'] for t in ours)}")
    print(f"Env steps per second: ratio {median(fast) / median(plain):.2f}")
    print(f"  rlweb run  {listed(fast, 0)}\n  by itself  {listed(plain, 0)}")


if __name__ == "__main__":
    main()
