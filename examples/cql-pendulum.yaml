# Learn to swing up from a data set named pendulum: first record 50 exploring episodes of SAC on Pendulum.
# Reached a mean return of -300 in 49 s, after training on 127,000 steps.
name: CQL on Pendulum
algorithm: CQL
config:
  environment: {env: Pendulum-v1}
  offline_data:
    input_: pendulum
    dataset_num_iters_per_learner: 20
    # Batches are prepared once. Otherwise Ray Data starts a new actor for each pass over the data.
    materialize_mapped_data: true
    map_batches_kwargs: {concurrency: 1, num_cpus: 0}
  training:
    actor_lr: 0.002
    critic_lr: 0.003
    alpha_lr: 0.003
    initial_alpha: 0.2
    num_actions: 4
    min_q_weight: 10
    gamma: 0.9
    tau: 1
    train_batch_size_per_learner: 128
  rl_module:
    model_config:
      fcnet_hiddens: [64, 64]
      fcnet_activation: relu
      fusionnet_hiddens: [64]
      fusionnet_activation: relu
  evaluation:
    evaluation_interval: 10
    evaluation_duration: 5
    evaluation_config: {explore: false}
  reporting: {metrics_num_episodes_for_smoothing: 10}
stop: {return: -300, iterations: 500}
