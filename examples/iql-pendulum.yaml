# Learn to swing up from a data set named pendulum: first record 50 exploring episodes of SAC on Pendulum.
# Reached a mean return of -300 in 11 s, after training on 51,000 steps.
name: IQL on Pendulum
algorithm: IQL
config:
  environment: {env: Pendulum-v1}
  offline_data:
    input_: pendulum
    dataset_num_iters_per_learner: 100
    # Batches are prepared once. Otherwise Ray Data starts a new actor for each pass over the data.
    materialize_mapped_data: true
    map_batches_kwargs: {concurrency: 1, num_cpus: 0}
  training:
    actor_lr: 0.003
    critic_lr: 0.002
    value_lr: 0.002
    gamma: 0.97
    train_batch_size_per_learner: 128
  rl_module:
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: relu
      fusionnet_hiddens: [64]
      fusionnet_activation: relu
  evaluation:
    evaluation_interval: 2
    evaluation_duration: 5
    evaluation_config: {explore: false}
  reporting: {metrics_num_episodes_for_smoothing: 10}
stop: {return: -300, iterations: 100}
