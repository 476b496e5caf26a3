# The same pole, learnt from a replay buffer.
# Reached a mean return of 450 on five of five seeds, in 85,000 to 115,000 env steps.
name: DQN on CartPole
algorithm: DQN
config:
  environment: {env: CartPole-v1}
  env_runners: {num_envs_per_env_runner: 4, rollout_fragment_length: 5}
  training:
    lr: [[0, 0.002], [60000, 0.0003]]
    train_batch_size_per_learner: 128
    n_step: 5
    # Counted in env steps. Much less than this, and the Q values diverge.
    target_network_update_freq: 1000
    epsilon: [[0, 1.0], [10000, 0.01]]
    replay_buffer_config: {type: EpisodeReplayBuffer, capacity: 200000}
  rl_module:
    model_config: {fcnet_hiddens: [64], fcnet_activation: relu, head_fcnet_hiddens: [64]}
stop: {return: 450, env_steps: 200000}
