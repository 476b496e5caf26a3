# The same league on a larger board, where games are longer and a win takes planning.
# Made 6 snapshots and won 92% against the random player, in 176 s and 200,000 env steps.
name: Self-play on Connect Four
algorithm: PPO
config:
  environment: {env: "pettingzoo:classic/connect_four-v3"}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 32}
  training:
    lr: 0.001
    lambda_: 0.95
    train_batch_size_per_learner: 2048
    minibatch_size: 256
    num_epochs: 6
    vf_loss_coeff: 0.5
    entropy_coeff: 0.01
  rl_module:
    model_config: {fcnet_hiddens: [256, 256], fcnet_activation: relu}
modules:
  random: {kind: random}
mapping:
  - {agents: player_0, module: main, swap: true}
  - {agents: player_1, module: random, swap: true}
self_play: {module: main, against: random, threshold: 0.7, games: 400, max_snapshots: 6}
stop: {env_steps: 200000}
