"""The data folder: its secret, and the note in which `rlweb up` says where its parts listen."""

import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured


def open_folder() -> tuple[Path, str]:
    """The folder and its secret key. Both are made if need be, for their owner alone."""
    folder = Path(os.environ.get("RLWEB_DATA_DIR") or "~/.rlweb").expanduser().resolve()
    os.environ["RLWEB_DATA_DIR"] = str(folder)  # The parts run in another working directory.
    secret = folder / "secret"
    try:
        if not secret.exists():
            (folder / "static").mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)
            write_privately(secret, secrets.token_urlsafe(50))
        return folder, secret.read_text()
    except OSError as error:
        cause = f"Cannot use {folder} as the data folder: {error.strerror}."
        raise ImproperlyConfigured(f"{cause} Set RLWEB_DATA_DIR to another.") from None


def write_privately(path: Path, text: str) -> None:
    """A reader sees the old content or the new, never a part."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)


@dataclass(frozen=True)
class Wiring:
    """Kept in a file rather than the environment, which Ray hands on to jobs and prints."""

    url: str = ""
    broker_url: str = "memory://"
    ray_url: str = ""
    ray_token: str = ""

    @classmethod
    def read(cls, folder: Path) -> "Wiring":
        """Empty if `rlweb up` is not running."""
        try:
            return cls(**json.loads((folder / "wiring.json").read_text()))
        except FileNotFoundError:
            return cls()

    def write(self, folder: Path) -> None:
        write_privately(folder / "wiring.json", json.dumps(asdict(self)))

    @staticmethod
    def remove(folder: Path) -> None:
        (folder / "wiring.json").unlink(missing_ok=True)
