import atexit
import os
import shutil
import tempfile

for name in (
    "URL",
    "TOKEN",
    "RAY_ADDRESS",
    "RAY_TOKEN",
    "REDIS_URL",
    "DATABASE_URL",
    "STORAGE_URL",
):
    os.environ.pop(f"RLWEB_{name}", None)
os.environ["RLWEB_DATABASE_URL"] = os.environ.get("RLWEB_TEST_DATABASE_URL", "")
os.environ["RLWEB_DATA_DIR"] = tempfile.mkdtemp(prefix="rlweb-tests-")
atexit.register(shutil.rmtree, os.environ["RLWEB_DATA_DIR"], ignore_errors=True)
os.environ["OMP_NUM_THREADS"] = "1"  # On a busy machine, torch's threads only wait for each other.

from rlweb.settings import *  # noqa: E402, F403

del os.environ["RLWEB_DATABASE_URL"]  # The installations that tests start choose their own.
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
LOW_DISK_BYTES = 0
if DATABASES["default"]["ENGINE"].endswith("sqlite3"):  # noqa: F405
    # The threads of a live server cannot write side by side to a database in memory.
    _default = DATABASES["default"]  # noqa: F405
    _default["TEST"] = {"NAME": DATA_DIR / "test.sqlite3"}  # noqa: F405
    _default["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
