"""Finds the user's own part of a traceback. One from another process arrives only as text."""

import re
from dataclasses import dataclass, field

from trainer.ray_internals import messages
from trainer.user_code import FOLDER

_FRAME = re.compile(r' +File "(?P<path>.+)", line (?P<line>\d+)(?:, in (?P<function>.+))?')
_NEXT_TRACEBACK = re.compile(r"Traceback \(most|During handling of|The above exception")


@dataclass
class Frame:
    path: str
    place: str
    lines: list[str]

    @property
    def is_own(self) -> bool:
        return bool(FOLDER.match(self.path))


@dataclass
class Traceback:
    frames: list[Frame]
    error: list[str] = field(default_factory=list)

    @property
    def text(self) -> str:
        """The traceback from its first frame in the user's code."""
        first = next(index for index, frame in enumerate(self.frames) if frame.is_own)
        shown = [frame for frame in self.frames[first:] if "<frozen " not in frame.path]
        lines = [line for frame in shown for line in frame.lines]
        return FOLDER.sub(
            "", "\n".join(["Traceback (most recent call last):", *lines, *self.error])
        )

    @property
    def summary(self) -> str:
        place = [frame.place for frame in self.frames if frame.is_own][-1]
        error = re.sub(r"^(\w+\.)+(?=\w+(:|$))", "", self.error[0])
        return FOLDER.sub("", f"{error[:800]} ({place})")


def own_tracebacks(text: str) -> list[Traceback]:
    """Returns the tracebacks that pass through the user's package, each once, causes first."""
    found: list[Traceback] = []
    frames: list[Frame] = []
    unfinished: Traceback | None = None
    for line in text.splitlines():
        if frame := _FRAME.fullmatch(line):
            place = f"{frame['path']}, line {frame['line']}"
            if frame["function"] not in (None, "<module>"):
                place += f", in {frame['function']}"
            frames.append(Frame(frame["path"], place, [line]))
        elif frames and (line.startswith(" ") or not line):
            frames[-1].lines.append(line)
        elif frames:
            found.append(unfinished := Traceback(frames, [line]))
            frames = []
        elif (
            unfinished and line and not (_NEXT_TRACEBACK.match(line) or messages.names_a_task(line))
        ):
            unfinished.error.append(line)
        else:
            unfinished = None
    own = (trace for trace in found if any(frame.is_own for frame in trace.frames))
    return list({trace.text: trace for trace in own}.values())
