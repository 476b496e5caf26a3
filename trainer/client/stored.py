"""The media that a run has logged, and the files that its code has written."""

import base64
import json
import mimetypes
import re
import tempfile
from os import PathLike
from pathlib import Path
from typing import Any

from trainer.client.errors import Error
from trainer.client.server import Server


class Stored:
    def __init__(self, server: Server, route: str, path: str, data: dict[str, Any]) -> None:
        self._server, self._route = server, route
        self.path = path
        """Where `download` puts it, within the folder."""
        self.data = data

    def read(self) -> bytes:
        return self._server.read(self._route)

    def download(self, folder: str | PathLike[str] = ".") -> Path:
        """Writes it under its `path` in the folder, over any file there, and returns that."""
        parent = Path(folder).expanduser().resolve()
        target = (parent / self.path).resolve()
        if parent not in target.parents:  # Someone else's code chose the path.
            raise Error(f"{self.path!r} would lie outside {parent}.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as drafts:
            with (draft := Path(drafts, "draft")).open("wb") as file:
                self._server.download(self._route, file)
            draft.replace(target)
        return target


class File(Stored):
    def __init__(self, server: Server, data: dict[str, Any]) -> None:
        super().__init__(server, f"files/{data['id']}", data["path"], data)
        self.size: int = data["size"]

    def __repr__(self) -> str:
        return f"<File {self.path!r}: {self.size:,} bytes>"


class Media(Stored):
    """A histogram, an image, a video or a text. A notebook shows an image or a video as such."""

    def __init__(self, server: Server, data: dict[str, Any]) -> None:
        self.name: str = data["name"]
        self.kind: str = data["kind"]
        self.iteration: int = data["iteration"]
        self.env_steps: int = data["env_steps"]
        self._type = data["content_type"].partition(";")[0]
        extension = {"histogram": ".json", "text": ".txt"}.get(self.kind)
        extension = extension or mimetypes.guess_extension(self._type) or ""
        stem = re.sub(r"\W+", "-", self.name, flags=re.ASCII).strip("-")[-100:] or self.kind
        path = f"{stem}-{self.iteration}-{data['id']}{extension}"
        super().__init__(server, f"media-items/{data['id']}", path, data)

    def value(self) -> Any:
        """Returns a text as a string, a histogram as a dict, and an image or a video as bytes."""
        content = self.read()
        if self.kind == "histogram":
            return json.loads(content)
        return content.decode(errors="replace") if self.kind == "text" else content

    def __repr__(self) -> str:
        return f"<Media {self.name!r}: {self.kind}, iteration {self.iteration:,}>"

    def _repr_html_(self) -> str | None:
        if not re.fullmatch(r"(image|video)/\w+", self._type):
            return None
        source = f"data:{self._type};base64,{base64.b64encode(self.read()).decode()}"
        is_video = self._type.startswith("video/")
        return f'<video controls src="{source}"></video>' if is_video else f'<img src="{source}">'
