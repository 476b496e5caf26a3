# One agent sees the goal and can only speak; the other can only listen and move.
# Went from a mean return of -83 to -41 in 12 s and 16,000 env steps.
name: PPO on speaker and listener
algorithm: PPO
config:
  environment: {env: "pettingzoo:mpe/simple_speaker_listener-v4"}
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
mapping:
  - {agents: "speaker_*", module: speaker}
  - {agents: "listener_*", module: listener}
stop: {return: -45, env_steps: 150000}
