"""Two agents, with a mapping function that draws the module of one, and actions left unclipped."""

from corridors import Pair
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.env_to_module import MeanStdFilter


def module_for(agent, episode, **_):
    return "main" if agent == "low" or hash(episode.id_) % 2 else "other"


def config(asynchronous=False):
    return (
        (APPOConfig() if asynchronous else PPOConfig().training(minibatch_size=50, num_epochs=1))
        .environment(Pair, normalize_actions=False)
        .env_runners(num_env_runners=0)
        .env_runners(env_to_module_connector=lambda *_: MeanStdFilter(multi_agent=True))
        .multi_agent(policies={"main", "other"}, policy_mapping_fn=module_for)
        .training(train_batch_size_per_learner=100)
        .reporting(min_time_s_per_iteration=0)
        .rl_module(model_config={"fcnet_hiddens": [8]})
        .debugging(seed=5)
    )


if __name__ == "__main__":
    import sys

    algorithm = config("--appo" in sys.argv).build_algo()
    while True:
        algorithm.train()
