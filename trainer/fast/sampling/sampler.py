"""What the sampling loops for one agent and for several have in common."""

import math
from collections.abc import Callable
from typing import Any

from ray.rllib.callbacks.callbacks import RLlibCallback
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import MultiRLModule
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils import metrics as names

from trainer.fast.sampling import vector
from trainer.fast.sampling.forward import Batch, forward_pass
from trainer.fast.sampling.metrics import Tally
from trainer.fast.sampling.to_env import to_env
from trainer.fast.sampling.to_module import to_module

_STEP_COLUMNS = (
    Columns.OBS,
    Columns.ACTIONS,
    Columns.REWARDS,
    Columns.INFOS,
    Columns.TERMINATEDS,
    Columns.TRUNCATEDS,
)


class Sampler:
    """Takes the place of a runner's `_sample`. All state of the episodes stays on the runner."""

    def __init__(self, runner: EnvRunner) -> None:
        self.runner = runner
        self.tally = Tally(runner)
        self.inference_timer = self.tally.average(names.RLMODULE_INFERENCE_TIMER)
        self._made_for: list[object] = []
        self._step_hooks: list[Callable[..., None]] = []

    def __call__(
        self,
        *,
        num_timesteps: int | None = None,
        num_episodes: int | None = None,
        explore: bool,
        random_actions: bool = False,
        force_reset: bool = False,
    ) -> list[Any]:
        runner = self.runner
        if force_reset or num_episodes is not None or runner._needs_initial_reset:
            runner._reset_envs_and_episodes(explore)
        if num_episodes is not None:
            runner._needs_initial_reset = True
        self._follow_runner()
        max_steps = math.inf if num_timesteps is None else num_timesteps
        max_episodes = math.inf if num_episodes is None else num_episodes
        done = self.play(max_steps, max_episodes, explore, random_actions)
        runner._done_episodes_for_metrics.extend(done)
        return done if num_timesteps is None else done + self.cut()

    def play(
        self, max_steps: float, max_episodes: float, explore: bool, at_random: bool
    ) -> list[Any]:
        """Steps the environments until either number is reached, and returns what has ended."""
        raise NotImplementedError

    def cut(self) -> list[Any]:
        """Returns the chunks of the running episodes, and leaves the runner their successors."""
        raise NotImplementedError

    def _follow_runner(self) -> None:
        """Takes up the environments, modules, connectors and callbacks that the runner has now."""
        runner = self.runner
        module, inward, outward = runner.module, runner._env_to_module, runner._module_to_env
        parts = [runner.env, module, inward, *inward.connectors, outward, *outward.connectors]
        if isinstance(module, MultiRLModule):
            parts += module.items()
        if parts != self._made_for:
            self._made_for = parts
            vector.speed_up(runner.env)
            self._explore = forward_pass(module, "forward_exploration")
            self._infer = forward_pass(module, "forward_inference")
            self._to_module = to_module(inward, module, self.tally)
            self._to_env = to_env(outward, module, self.tally)
        self._step_hooks = [
            hook
            for callback in runner._callbacks
            if getattr(hook := callback.on_episode_step, "__func__", None)
            is not RLlibCallback.on_episode_step
        ]
        if functions := runner.config.callbacks_on_episode_step:
            self._step_hooks += force_list(functions)

    def act(self, explore: bool, steps: int) -> Batch:
        """Returns the actions and other outputs, `steps` env steps into this call of `sample`."""
        runner = self.runner
        batch, runner._cached_to_module = runner._cached_to_module, None
        if batch == {}:  # No agent has to act.
            return {}
        with self.inference_timer:
            if explore:
                runners = runner.config.num_env_runners or 1
                lifetime = (runner.num_env_steps_sampled_lifetime // runners + steps) * runners
                outputs = self._explore(batch, t=lifetime)
            else:
                outputs = self._infer(batch)
        return self._to_env(
            batch=outputs,
            rl_module=runner.module,
            episodes=runner._ongoing_episodes,
            explore=explore,
            shared_data=runner._shared_data,
            metrics=runner.metrics,
            metrics_prefix_key=(names.MODULE_TO_ENV_CONNECTOR,),
        )

    def observe(self, explore: bool, step: tuple[Any, ...], ended: list[Any] | None = None) -> None:
        """Runs the connectors on the latest observations, and keeps the module's next input.

        `step` has the values of `_STEP_COLUMNS`. `ended` are episodes that have been replaced.
        """
        runner = self.runner
        context = dict(zip(_STEP_COLUMNS, step, strict=True))
        context.update(explore=explore, rl_module=runner.module, shared_data=runner._shared_data)
        if ended:
            self._to_module(batch={}, episodes=ended, metrics=None, **context)
        runner._cached_to_module = self._to_module(
            batch={},
            episodes=runner._ongoing_episodes,
            metrics=runner.metrics,
            metrics_prefix_key=(names.ENV_TO_MODULE_CONNECTOR,),
            **context,
        )

    def announce(self, index: int, has_started: bool) -> bool:
        """Calls the callbacks for an environment's step, and returns whether its episode ended."""
        runner = self.runner
        episodes = runner._ongoing_episodes
        episode = episodes[index]
        if has_started:
            runner._make_on_episode_callback("on_episode_start", index, episodes)
        else:
            for hook in self._step_hooks:
                hook(
                    episode=episode,
                    env_runner=runner,
                    metrics_logger=runner.metrics,
                    env=runner.env.unwrapped,
                    rl_module=runner.module,
                    env_index=index,
                )
        if not (episode.is_terminated or episode.is_truncated):
            return False
        runner._make_on_episode_callback("on_episode_end", index, episodes)
        return True
