# An env runner samples while the learner trains, and V-trace corrects for the lag.
# Reached a mean return of 450 on four of four seeds, in 207,000 to 945,000 env steps.
name: IMPALA on CartPole
algorithm: IMPALA
config:
  environment: {env: CartPole-v1}
  env_runners: {num_env_runners: 1, num_envs_per_env_runner: 16, rollout_fragment_length: 32}
  learners: {num_learners: 0}
  training:
    lr: [[0, 0.001], [300000, 0.0003]]
    train_batch_size_per_learner: 512
    vf_loss_coeff: 0.05
    entropy_coeff: 0.005
  rl_module:
    model_config: {fcnet_hiddens: [128, 128], fcnet_activation: relu, vf_share_layers: false}
  reporting: {min_time_s_per_iteration: 1}
learner_queue: {policy: drop_oldest, size: 3}
stop: {return: 450, env_steps: 2000000}
