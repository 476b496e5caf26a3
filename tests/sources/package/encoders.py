"""An Algorithm that is built on none of RLlib's, with an encoder that two modules share."""

import gymnasium
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.examples.algorithms.classes.vpg import VPGConfig
from ray.rllib.examples.envs.classes.multi_agent import MultiAgentCartPole
from ray.rllib.examples.learners.classes import vpg_torch_learner_shared_optimizer as learners
from ray.rllib.examples.rl_modules.classes import vpg_using_shared_encoder_rlm as modules


def config():
    env, sizes = gymnasium.make("CartPole-v1"), {"embedding_dim": 8, "hidden_dim": 8}
    spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
    specs = {
        modules.SHARED_ENCODER_ID: RLModuleSpec(
            modules.SharedEncoder, model_config=sizes, **spaces
        ),
        "p0": RLModuleSpec(modules.VPGPolicyAfterSharedEncoder, model_config=sizes),
        "p1": RLModuleSpec(modules.VPGPolicyAfterSharedEncoder, model_config=sizes),
    }
    together = MultiRLModuleSpec(modules.VPGMultiRLModuleWithSharedEncoder, rl_module_specs=specs)
    return (
        VPGConfig()
        .environment(MultiAgentCartPole, env_config={"num_agents": 2})
        .env_runners(num_env_runners=0)
        .learners(learner_class=learners.VPGTorchLearnerSharedOptimizer)
        .multi_agent(policies={"p0", "p1"}, policy_mapping_fn=lambda agent, *_, **__: f"p{agent}")
        .rl_module(rl_module_spec=together)
    )
