import atexit
import os
import shutil
import tempfile

os.environ["RLWEB_DATA_DIR"] = tempfile.mkdtemp(prefix="rlweb-tests-")
atexit.register(shutil.rmtree, os.environ["RLWEB_DATA_DIR"], ignore_errors=True)

from rlweb.settings import *  # noqa: E402, F403

PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
