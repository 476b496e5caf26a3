# Three hunters share one module and learn to chase a faster prey, whose module is frozen.
# The mean return per hunter went from 4.5 to 18 in 133 s and 80,000 env steps.
name: PPO on tag
algorithm: PPO
config:
  environment: {env: "pettingzoo:mpe/simple_tag-v4"}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 16}
  training:
    lr: 0.002
    gamma: 0.9
    lambda_: 0.9
    train_batch_size_per_learner: 1600
    minibatch_size: 400
    num_epochs: 6
    vf_loss_coeff: 0.5
    vf_clip_param: 1000
    entropy_coeff: 0.005
  rl_module:
    model_config: {fcnet_hiddens: [64, 64]}
  multi_agent: {policies_to_train: [hunter]}
mapping:
  - {agents: "adversary_*", module: hunter}
  - {agents: "agent_*", module: prey}
stop: {env_steps: 80000}
