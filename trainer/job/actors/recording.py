"""Records an episode as it is played: a video, and what each agent did and was paid.

Frame n shows the environment after n steps.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from trainer.job.actors import rendering

_TEXT_CHARACTERS = 5_000_000
"""Of all the frames of an environment that draws itself in characters."""
_NOTHING_DRAWN = "The environment draws no frames."


class Recorder:
    def __init__(self, video: Path, frames_per_second: Any) -> None:
        is_given = isinstance(frames_per_second, int | float) and frames_per_second >= 1
        self.rate = round(min(frames_per_second, 60)) if is_given else 10
        self.frames = 0
        self.note = ""
        self._path = video
        self._container: Any = None
        self._stream: Any = None
        self._texts: list[str] = []
        self._characters = 0
        self._steps = 0
        self._actions: defaultdict[str, list[Any]] = defaultdict(list)
        self._rewards: defaultdict[str, list[Any]] = defaultdict(list)

    def note_step(self, actions: Mapping[Any, Any], rewards: Mapping[Any, Any]) -> None:
        self._steps += 1
        for agent, action in actions.items():
            self._actions[str(agent)].append([self._steps, _plain(action)])
        for agent, reward in rewards.items():
            if reward and agent != "__all__":
                self._rewards[str(agent)].append([self._steps, _number(float(reward))])

    def shoot(self, env: Any) -> None:
        """A failure to draw ends the video, and not the episode."""
        if self.note:
            return
        try:
            drawn = env.render()
        except NotImplementedError:
            drawn = None
        except Exception as error:
            self.note = f"It could not be drawn. {type(error).__name__}: {error}"[:500]
            return
        if isinstance(drawn, str):
            self._texts.append(drawn[:10_000])
            self._characters += len(self._texts[-1])
            self.note = "Later frames are left out." * (self._characters > _TEXT_CHARACTERS)
        elif not rendering.is_picture(drawn):
            self.note = "Later frames were not drawn." if self.frames else _NOTHING_DRAWN
        elif not (self.frames or find_spec("av")):
            self.note = "For a video, the cluster's Python needs the package av."
        else:
            self._encode(rendering.image_of(drawn).convert("RGB"))

    def _encode(self, image: Any) -> None:
        import av
        from PIL import Image

        if not self.frames:
            self._container = av.open(str(self._path), "w")
            quality = {"crf": "30", "b": "0", "deadline": "realtime", "cpu-used": "7", "g": "30"}
            self._stream = self._container.add_stream("libvpx-vp9", self.rate, options=quality)
            # A grid world may draw a pixel for each cell, which the codec would smear.
            scale = max(rendering.SIDE // max(image.size), 1)
            self._stream.width, self._stream.height = (-(-n * scale // 2) * 2 for n in image.size)
            self._stream.pix_fmt = "yuv420p"
        size = (self._stream.width, self._stream.height)
        frame = av.VideoFrame.from_image(image.resize(size, Image.Resampling.NEAREST))
        frame.pts, frame.time_base = self.frames, Fraction(1, self.rate)
        self._container.mux(self._stream.encode(frame))
        self.frames += 1

    def finish(self, trace: Path) -> None:
        if self.frames:
            self._container.mux(self._stream.encode())
            self._container.close()
        noted = {
            "steps": self._steps,
            "frames": self.frames,
            "frames_per_second": self.rate,
            "texts": self._texts,
            "actions": self._actions,
            "rewards": self._rewards,
        }
        trace.write_text(json.dumps(noted, separators=(",", ":"), allow_nan=False))


def _number(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _plain(action: Any) -> Any:
    if isinstance(action, Mapping):
        return {str(key): _plain(each) for key, each in action.items()}
    if isinstance(action, tuple | list) or np.ndim(action):
        return [_plain(each) for each in action[:64]]
    value = np.asarray(action).item()
    return _number(float(f"{value:.5g}")) if isinstance(value, float) else value
