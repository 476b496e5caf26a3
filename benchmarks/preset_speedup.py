"""How much sooner the PPO preset reaches a CartPole return of 450 than RLlib's defaults do."""

from statistics import median

from benchmarks.harness import as_script, listed, on_rlweb, running_rlweb
from tests.installation import preset


def main() -> None:
    ours, defaults = [], []
    stop = {"return": 450, "iterations": 200}
    with running_rlweb() as rlweb:
        for seed in (0, 100, 200):
            ours.append(on_rlweb(rlweb, preset("ppo-cartpole", seed=seed, stop=stop)))
            config = {"environment": {"env": "CartPole-v1"}, "debugging": {"seed": seed}}
            defaults.append(as_script({"config": config, "stop": stop}))
    assert all(each.reached for each in ours + defaults)
    for title, since in (("the start", 0), ("the first result", 1)):
        a, b = (
            [each.last_result_s - since * each.first_result_s for each in side]
            for side in (ours, defaults)
        )
        print(f"Seconds from {title} to 450: {median(b) / median(a):.1f} times sooner")
        print(
            f"  preset   {median(a):.1f}  ({listed(a)})\n  defaults {median(b):.1f}  ({listed(b)})"
        )


if __name__ == "__main__":
    main()
