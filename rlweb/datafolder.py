"""The data folder: its secret, and the note in which `rlweb up` says where its parts listen."""

import json
import os
import secrets
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured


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


def address_in(variable: str, *schemes: str) -> str:
    """Empty if it is not set."""
    address = os.environ.get(variable, "").strip().rstrip("/")
    if address and "://" not in address and schemes[0] == "http":
        address = f"http://{address}"
    try:
        parts = urlsplit(address)
        is_valid = parts.scheme in schemes and parts.port != 0 and (parts.netloc or parts.path)
    except ValueError:
        is_valid = False
    if address and not is_valid:  # Its value is not repeated, since it may hold a password.
        raise ImproperlyConfigured(f"{variable} must look like {_EXAMPLES[variable]}.")
    return address


def choice_in(variable: str, *choices: str) -> str:
    """The first, if it is not set."""
    if (given := os.environ.get(variable, "").strip().lower() or choices[0]) not in choices:
        raise ImproperlyConfigured(f"{variable} must be {' or '.join(choices)}.")
    return given


def count_in(variable: str, default: int) -> int:
    given = os.environ.get(variable, "").strip() or str(default)
    if not (given.isdecimal() and int(given)):
        raise ImproperlyConfigured(f"{variable} must be a whole number above 0, such as {default}.")
    return int(given)


_EXAMPLES = {
    "RLWEB_JOB_URL": "http://host:8000",
    "RLWEB_URL": "http://host:8000",
    "RLWEB_RAY_ADDRESS": "http://head:8265, the address of Ray's dashboard and Jobs API",
    "RLWEB_STORAGE_URL": "s3://bucket/prefix",
    "RLWEB_REDIS_URL": "redis://host:6379/0",
    "RLWEB_DATABASE_URL": "postgres://user:password@host:5432/name",
}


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

    @classmethod
    def given(cls) -> "Wiring":
        """By the environment: parts that are there already."""
        broker = address_in("RLWEB_REDIS_URL", "redis", "rediss", "redis+socket")
        if ray_url := address_in("RLWEB_RAY_ADDRESS", "http", "https"):
            token = os.environ.get("RLWEB_RAY_TOKEN", "").strip()
            url = address_in("RLWEB_JOB_URL", "http", "https")
            url = url or address_in("RLWEB_URL", "http", "https")
            return cls(url, broker, ray_url, token, is_embedded=False)
        return cls(broker_url=broker)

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

    def write(self, folder: Path) -> None:
        write_privately(folder / "wiring.json", json.dumps(asdict(self)))

    @staticmethod
    def remove(folder: Path) -> None:
        (folder / "wiring.json").unlink(missing_ok=True)
