# Swing a pendulum upright, with a policy gradient.
# Reached a mean return of -300 on five of five seeds, in 39,000 to 193,000 env steps.
name: PPO on Pendulum
algorithm: PPO
config:
  environment: {env: Pendulum-v1}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 32}
  training:
    lr: 0.002
    gamma: 0.9
    lambda_: 0.9
    train_batch_size_per_learner: 2048
    minibatch_size: 256
    num_epochs: 8
    use_kl_loss: false
    vf_loss_coeff: 0.01
    vf_clip_param: 100000
  rl_module:
    model_config: {fcnet_hiddens: [64, 64], fcnet_activation: relu, free_log_std: true}
stop: {return: -300, env_steps: 400000}
