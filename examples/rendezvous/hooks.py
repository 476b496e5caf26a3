"""A curriculum: each time that the walkers mostly meet, they start further apart."""

from ray.rllib.callbacks.callbacks import RLlibCallback


class Curriculum(RLlibCallback):
    def __init__(self, promote_at=0.8, reaches=(2, 4, 7, 11)):
        super().__init__()
        self.promote_at, self.reaches = promote_at, reaches
        self.stage = 0

    def on_episode_end(self, *, episode, metrics_logger, **kwargs):
        metrics_logger.log_value("met", float(episode.get_infos(-1)["walker_0"]["met"]), window=200)

    def on_train_result(self, *, algorithm, result, **kwargs):
        result["curriculum"] = {"reach": self.reaches[self.stage]}
        is_ready = result["env_runners"].get("met", 0) >= self.promote_at
        if is_ready and self.stage + 1 < len(self.reaches):
            self.stage += 1
            self.apply(algorithm)

    # A checkpoint holds what get_state returns, so a resumed run goes on at its stage.
    def get_state(self):
        return self.stage

    def set_state(self, state):
        self.stage = state

    def on_checkpoint_loaded(self, *, algorithm, **kwargs):
        self.apply(algorithm)

    def apply(self, algorithm):
        reach = self.reaches[self.stage]

        def set_reach(runner):
            for env in runner.env.envs if runner.env else ():
                env.unwrapped.par_env.reach = reach

        algorithm.env_runner_group.foreach_env_runner(set_reach)
