# Serves its policy to a simulator of yours. examples/external_cartpole.py is one to start from.
# With that client, reached a mean return of 150 in 60 s and 23,000 env steps.
name: PPO for an external simulator
algorithm: PPO
config:
  environment: {env: external}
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
external:
  observation_space: {type: Box, shape: [4]}
  action_space: {type: Discrete, n: 2}
stop: {return: 150}
