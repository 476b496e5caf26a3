"""RLlib callbacks that a job adds. Those that released checkpoints name are in `trainer.job`."""
