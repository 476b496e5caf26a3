# Balance a pole on a cart. The quickest way to see a run from start to finish.
# Reached a mean return of 450 on five of five seeds, in 73,000 to 89,000 env steps.
name: PPO on CartPole
algorithm: PPO
config:
  environment: {env: CartPole-v1}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 32}
  training:
    lr: 0.003
    gamma: 0.98
    lambda_: 0.9
    train_batch_size_per_learner: 2048
    minibatch_size: 512
    num_epochs: 8
    vf_loss_coeff: 0.01
    vf_clip_param: 1000
  rl_module:
    model_config: {fcnet_hiddens: [64, 64]}
stop: {return: 450, env_steps: 300000}
