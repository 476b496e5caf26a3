"""The actor of a check: it plays the environment, draws it, and lets the modules act in it."""

import base64
import io
import signal
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from trainer.envs.checks.figures import RecordedPlay
from trainer.job.actors import rendering
from trainer.job.actors.base import BaseActor
from trainer.report.calls import Assignment
from trainer.report.events import AgentsSeen, BuiltModule, ModulesBuilt, Played
from trainer.user_code import exit_as_error

PATIENCE_S = 120
"""The time limit of each stage. It is an alarm, so that a traceback shows where the code hangs."""
_STEPS, _SECONDS = 5000, 3
_MODULE_STEPS = 30


class EnvCheckActor(BaseActor):
    def setup(self, assignment: Assignment) -> AgentsSeen:
        with time_limit("Building the environment"):
            return super().setup(assignment)

    @exit_as_error()
    def play(self) -> Played:
        from trainer.envs.adapters import for_rllib

        random_play = RecordedPlay(for_rllib(self.env), self.agents)
        with time_limit("Playing the environment"):
            random_play.play(_STEPS, _SECONDS)
            frame, warnings = self._render()
        if not random_play.episodes:
            warnings.append(f"No episode ended in {random_play.steps:,} steps of random actions.")
        return Played(
            steps=random_play.steps,
            episodes=random_play.episodes,
            steps_per_second=random_play.steps / max(random_play.seconds, 1e-9),
            frame=_png(frame) if rendering.is_picture(frame) else "",
            text=frame[:10_000] if isinstance(frame, str) else "",
            warnings=random_play.warnings + warnings,
            figures=[figures.model_dump() for figures in random_play.figures()],
        )

    def _render(self) -> tuple[object, list[str]]:
        """Returns a frame and any warnings. Training never renders, so a failure only warns."""
        env = self.env
        try:
            env, _ = rendering.drawable(env, self.make_env)
            env.reset(seed=0)
            return env.render(), []
        except NotImplementedError:
            return None, []
        except Exception as error:
            return None, [f"It could not be drawn. {type(error).__name__}: {error}"[:500]]
        finally:
            env.close()

    @exit_as_error()
    def act(self) -> ModulesBuilt:
        from trainer.job import wiring
        from trainer.job.inspection import parameters_of

        with time_limit("Building and running the modules"):
            runner = wiring.lone_runner(self.job_config())
            runner.sample(num_timesteps=_MODULE_STEPS)
            modules = wiring.modules_of(runner)
            runner.stop()
        return ModulesBuilt(
            modules=[
                BuiltModule(
                    module=name,
                    network=type(module).__name__,
                    observation_space=str(module.observation_space)[:500],
                    parameters=sum(parameter.numel() for _, parameter in parameters_of(module)),
                )
                for name, module in modules.items()
            ]
        )


@contextmanager
def time_limit(stage: str, seconds: int = 0) -> Iterator[None]:
    seconds = seconds or PATIENCE_S

    def give_up(*_: object) -> None:
        raise TimeoutError(f"{stage} has taken {seconds} seconds, and was given up here.")

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)


def _png(pixels: np.ndarray) -> str:
    file = io.BytesIO()
    rendering.image_of(pixels).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()
