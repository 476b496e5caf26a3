# Atari Pong from the screen. Returns are whole-game scores, from -21 to 21.
# Takes 160 env steps a second on one core, so its budget is 17 hours. Whether it reaches 18 has not been measured.
name: PPO on Pong
algorithm: PPO
config:
  environment: {env: ALE/Pong-v5}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 8}
  training:
    lr: 0.00025
    lambda_: 0.95
    train_batch_size_per_learner: 1024
    minibatch_size: 256
    num_epochs: 4
    clip_param: 0.1
    use_kl_loss: false
    entropy_coeff: 0.01
    vf_loss_coeff: 0.5
    grad_clip: 0.5
  rl_module:
    model_config:
      conv_filters: [[16, 8, 4], [32, 4, 2]]
      head_fcnet_hiddens: [256]
      vf_share_layers: true
observations: {atari: true}
stop: {return: 18, env_steps: 10000000}
