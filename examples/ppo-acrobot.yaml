# Swing the tip of a two-link chain above a line, in as few steps as possible.
# Reached a mean return of -86 on five of five seeds, in 70,000 to 152,000 env steps.
name: PPO on Acrobot
algorithm: PPO
config:
  environment: {env: Acrobot-v1}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 16}
  training:
    lr: 0.002
    lambda_: 0.94
    train_batch_size_per_learner: 2048
    minibatch_size: 256
    num_epochs: 6
    use_kl_loss: false
    vf_loss_coeff: 0.01
    vf_clip_param: 100000
  rl_module:
    model_config: {fcnet_hiddens: [64, 64]}
stop: {return: -86, env_steps: 500000}
