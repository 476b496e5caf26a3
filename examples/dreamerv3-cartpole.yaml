# Balance a pole by practising in a learnt model of it, from few real steps.
# Reached a mean return of 80 in 153 s and 4,000 env steps.
name: DreamerV3 on CartPole
algorithm: DreamerV3
config:
  environment: {env: CartPole-v1}
  env_runners: {rollout_fragment_length: 4}
  training:
    model_size: micro
    batch_size_B: 16
    batch_length_T: 8
    horizon_H: 10
    training_ratio: 32
    gamma: 0.97
    world_model_lr: 0.003
    actor_lr: 0.001
    critic_lr: 0.002
  reporting: {metrics_num_episodes_for_smoothing: 10}
stop: {return: 80, env_steps: 20000}
