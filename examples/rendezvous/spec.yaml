# rlweb train examples/rendezvous/spec.yaml --code examples/rendezvous --wait
name: Rendezvous
algorithm: PPO
code:
  module: {name: nets.WalkerNet, args: {width: 32}}
  callbacks:
    - {name: hooks.Curriculum, args: {promote_at: 0.8}}
config:
  environment: {env: "code:world.Rendezvous", env_config: {size: 12}}
  env_runners: {num_env_runners: 0, num_envs_per_env_runner: 16}
  training:
    lr: 0.01
    gamma: 0.9
    train_batch_size_per_learner: 800
    minibatch_size: 400
    num_epochs: 6
    vf_loss_coeff: 0.5
mapping:
  - {agents: "walker_*", module: walker}
stop: {iterations: 20}
