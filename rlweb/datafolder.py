"""The data folder: its secret, and the note in which `rlweb up` says where its parts listen."""

import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass, field
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured

from rlweb.environment import Environment


def with_home(path: str | Path) -> Path:
    """pathlib's own raises an error for `~name` where there is no such user."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def open_folder() -> tuple[Path, str]:
    """The folder and its secret key. Both are made if need be, for their owner alone."""
    folder = with_home(os.environ.get("RLWEB_DATA_DIR") or "~/.rlweb").resolve()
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
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        (draft := Path(folder, path.name)).touch(0o600)
        draft.write_text(text)
        draft.replace(path)


@dataclass(frozen=True)
class Wiring:
    """Kept in a file rather than the environment, which Ray hands on to jobs and prints."""

    url: str = ""
    """Where jobs report."""
    broker_url: str = ""
    ray_url: str = ""
    ray_token: str = ""
    is_embedded: bool = True
    """Whether Ray is the one that `rlweb up` starts and ends."""
    token: str = field(default="", repr=False)
    """The first administrator's, for the client on this machine. See `stack/local_token.py`."""

    @classmethod
    def given(cls) -> "Wiring":
        """Returns the addresses of the parts that the environment says are already running."""
        env = Environment.read()
        if env.ray_address:
            url = env.job_url or env.url
            return cls(url, env.redis_url, env.ray_address, env.ray_token, is_embedded=False)
        return cls(broker_url=env.redis_url)

    @classmethod
    def read(cls, folder: Path) -> "Wiring":
        """What is given, and for the rest, what a running `rlweb up` has noted."""
        given = cls.given()
        try:
            noted = json.loads((folder / "wiring.json").read_text())
        except FileNotFoundError:
            return given
        blank = asdict(cls())
        return cls(**noted | {k: v for k, v in asdict(given).items() if v != blank[k]})

    @staticmethod
    def is_noted_in(folder: Path) -> bool:
        """Returns whether `rlweb up` runs on the folder, or was killed while it did."""
        return (folder / "wiring.json").exists()

    def write(self, folder: Path) -> None:
        write_privately(folder / "wiring.json", json.dumps(asdict(self)))

    @staticmethod
    def remove(folder: Path) -> None:
        (folder / "wiring.json").unlink(missing_ok=True)
