# The same pole, learnt from a replay buffer with few env steps.
# Reached a mean return of 150 in 42 s and 9,000 env steps.
name: DQN on CartPole
algorithm: DQN
config:
  environment: {env: CartPole-v1}
  env_runners: {num_envs_per_env_runner: 2, rollout_fragment_length: 5}
  training:
    lr: 0.001
    train_batch_size_per_learner: 64
    n_step: 5
    # Counted in env steps. Much less than this, and the Q values diverge.
    target_network_update_freq: 1000
    epsilon: [[0, 1.0], [8000, 0.02]]
    replay_buffer_config: {type: EpisodeReplayBuffer}
  rl_module:
    model_config: {fcnet_hiddens: [128], fcnet_activation: relu, head_fcnet_hiddens: [128]}
  reporting: {metrics_num_episodes_for_smoothing: 20}
stop: {return: 150, env_steps: 60000}
