# Keep a pendulum upright by pushing its cart, in MuJoCo.
# Reached a mean return of 500 in 26 s and 76,000 env steps.
name: PPO on InvertedPendulum
algorithm: PPO
config:
  environment: {env: InvertedPendulum-v5}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 16}
  training:
    lr: 0.002
    gamma: 0.98
    lambda_: 0.9
    train_batch_size_per_learner: 2048
    minibatch_size: 512
    num_epochs: 8
    vf_loss_coeff: 0.01
    vf_clip_param: 1000
  rl_module:
    model_config: {fcnet_hiddens: [64, 64], free_log_std: true}
stop: {return: 500, env_steps: 400000}
