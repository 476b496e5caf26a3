# Swing a pendulum upright with continuous torque.
# Reached a mean return of -250 on five of five seeds, in 5,000 to 6,400 env steps.
name: SAC on Pendulum
algorithm: SAC
config:
  environment: {env: Pendulum-v1}
  env_runners: {rollout_fragment_length: 2}
  training:
    actor_lr: 0.002
    critic_lr: 0.002
    alpha_lr: 0.003
    initial_alpha: 0.2
    gamma: 0.97
    tau: 0.05
    target_network_update_freq: 1
    train_batch_size_per_learner: 64
    num_steps_sampled_before_learning_starts: 1000
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 100000}
  rl_module:
    model_config:
      fcnet_hiddens: [128]
      fcnet_activation: relu
      # The critics join observation and action in these layers. With the default tanh ones, they
      # learn nothing for minutes.
      fusionnet_hiddens: [128]
      fusionnet_activation: relu
  reporting: {metrics_num_episodes_for_smoothing: 10}
stop: {return: -250, env_steps: 20000}
