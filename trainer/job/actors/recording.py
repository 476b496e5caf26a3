"""Records an episode as it is played: a video, and what each agent did and was paid.

Frame n shows the environment after n steps.
"""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trainer.envs.interfaces import AgentID, GymEnv
from trainer.envs.reward_terms import REST
from trainer.envs.wrappers.agent_totals import AgentTotals
from trainer.job.actors import rendering

if TYPE_CHECKING:
    from PIL.Image import Image

_TEXT_CHARACTERS = 5_000_000
"""The limit on all frames together, for an environment that renders text."""
_NOTHING_DRAWN = "The environment draws no frames."


class Recorder:
    def __init__(self, video: Path, frames_per_second: object) -> None:
        self.rate = 10
        if isinstance(frames_per_second, int | float) and frames_per_second >= 1:
            self.rate = round(min(frames_per_second, 60))
        self.frames = 0
        self.note = ""
        """Why there is no video, or why it ends early."""
        self._path = video
        self._container: Any = None
        self._stream: Any = None
        self._texts: list[str] = []
        self._characters = 0
        self._steps = 0
        self._totals = AgentTotals()
        self._actions: defaultdict[str, list[list[Any]]] = defaultdict(list)
        self._rewards: defaultdict[str, list[list[Any]]] = defaultdict(list)

    def record_step(
        self,
        actions: Mapping[AgentID, object],
        rewards: Mapping[AgentID, float],
        infos: Mapping[AgentID, object],
    ) -> None:
        self._steps += 1
        self._totals.add_step({}, rewards, {}, {}, infos)
        for agent, action in actions.items():
            self._actions[str(agent)].append([self._steps, _plain(action)])
        for agent, reward in rewards.items():
            if reward and agent != "__all__":
                self._rewards[str(agent)].append([self._steps, _number(float(reward))])

    def record_frame(self, env: GymEnv) -> None:
        """Renders a frame. A failure to do so ends the video, and not the episode."""
        if self.note:
            return
        try:
            drawn: object = env.render()
        except NotImplementedError:
            drawn = None
        except Exception as error:
            self.note = f"It could not be drawn. {type(error).__name__}: {error}"[:500]
            return
        if isinstance(drawn, str):
            self._texts.append(drawn[:10_000])
            self._characters += len(self._texts[-1])
            if self._characters > _TEXT_CHARACTERS:
                self.note = "Later frames are left out."
        elif not rendering.is_picture(drawn):
            self.note = "Later frames were not drawn." if self.frames else _NOTHING_DRAWN
        elif not (self.frames or find_spec("av")):
            self.note = "For a video, the cluster's Python needs the package av."
        else:
            self._encode(rendering.image_of(drawn).convert("RGB"))

    def _encode(self, image: Image) -> None:
        import av
        from PIL.Image import Resampling

        if not self.frames:
            self._container = av.open(str(self._path), "w")
            quality = {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "7", "g": "30"}
            self._stream = self._container.add_stream("libvpx-vp9", self.rate, options=quality)
            # A grid world may draw a pixel for each cell, which the codec would smear.
            scale = max(rendering.SIDE // max(image.size), 1)
            even_sides = (math.ceil(side * scale / 2) * 2 for side in image.size)
            self._stream.width, self._stream.height = even_sides
            self._stream.pix_fmt = "yuv420p"
        size = (self._stream.width, self._stream.height)
        frame = av.VideoFrame.from_image(image.resize(size, Resampling.NEAREST))
        frame.pts, frame.time_base = self.frames, Fraction(1, self.rate)
        self._container.mux(self._stream.encode(frame))
        self.frames += 1

    @property
    def action_steps(self) -> dict[str, list[int]]:
        return {agent: [step for step, _ in taken] for agent, taken in self._actions.items()}

    def _terms(self) -> dict[str, dict[str, list[list[float]]]]:
        """Returns a pair of step and value for each time that a term of a reward was paid."""
        found = {}
        for agent, ledger in self._totals.ledgers.items():
            terms = {
                name: [
                    [step, float(f"{value:.6g}")]
                    for step, value in zip(ledger.steps, values, strict=True)
                    if value
                ]
                for name, values in ledger.by_step().items()
            }
            later = [
                pair for pair in self._rewards.get(str(agent), ()) if pair[0] > ledger.steps[-1]
            ]
            if terms and later:
                terms.setdefault(REST, []).extend(later)
            if terms:
                found[str(agent)] = terms
        return found

    def close_video(self) -> None:
        if self.frames:
            self._container.mux(self._stream.encode())
            self._container.close()

    def write_trace(self, trace: Path, turns: Mapping[str, object]) -> None:
        """Writes all but the video. `turns` has each agent's estimates and distributions."""
        recorded = {
            "steps": self._steps,
            "frames": self.frames,
            "frames_per_second": self.rate,
            "texts": self._texts,
            "actions": self._actions,
            "rewards": self._rewards,
            "terms": self._terms(),
            "turns": turns,
        }
        trace.write_text(json.dumps(recorded, separators=(",", ":"), allow_nan=False))


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _plain(action: Any) -> object:
    """Returns the action as JSON data, with at most 64 entries in each list."""
    if isinstance(action, Mapping):
        return {str(key): _plain(part) for key, part in action.items()}
    if isinstance(action, tuple | list) or np.ndim(action):
        return [_plain(part) for part in action[:64]]
    value = np.asarray(action).item()
    return _number(float(f"{value:.5g}")) if isinstance(value, float) else value
