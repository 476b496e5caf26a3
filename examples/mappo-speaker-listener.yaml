# A central critic, as in MAPPO: each value function sees both agents, and each actor only itself.
# Went from a mean return of -71 to -33 in 22 s and 29,000 env steps.
name: MAPPO on speaker and listener
algorithm: PPO
config:
  environment: {env: "pettingzoo:mpe/simple_speaker_listener-v4"}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 16}
  training:
    lr: 0.002
    gamma: 0.9
    lambda_: 0.8
    train_batch_size_per_learner: 1600
    minibatch_size: 400
    num_epochs: 8
    vf_loss_coeff: 0.5
    vf_clip_param: 1000
    entropy_coeff: 0.005
  rl_module:
    model_config: {fcnet_hiddens: [64, 64]}
observations: {central_critic: true}
mapping:
  - {agents: "speaker_*", module: speaker}
  - {agents: "listener_*", module: listener}
stop: {return: -35, env_steps: 300000}
