"""A real S3 server, moto's, on loopback."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from tests.installation import wait_for

BUCKET = "rlweb-tests"


class Bucket:
    def __init__(self, port):
        import boto3

        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }
        with pytest.MonkeyPatch.context() as patch:
            self.configure(patch)
            self._bucket = boto3.Session().resource("s3").create_bucket(Bucket=BUCKET)

    def configure(self, monkeypatch):
        for name, value in self.environment.items():
            monkeypatch.setenv(name, value)

    def environment_for(self, prefix):
        """Returns the variables of an installation that keeps its files under this prefix."""
        return self.environment | {"RLWEB_STORAGE_URL": f"s3://{BUCKET}/{prefix}"}

    def is_empty(self, prefix):
        """Reads no object, since one may be removed meanwhile."""
        return not list(self._bucket.objects.filter(Prefix=f"{prefix}/"))

    def contents(self, prefix):
        """Returns each object under the prefix, by its key there."""
        return {
            summary.key.removeprefix(f"{prefix}/"): summary.get()["Body"].read()
            for summary in self._bucket.objects.filter(Prefix=f"{prefix}/")
        }


@contextmanager
def running_s3():
    for module in ("storages", "boto3", "moto"):
        pytest.importorskip(
            module, reason=f"{module} is absent: install rlweb[s3] and moto[server]"
        )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)]
    environment = os.environ | {"AWS_EC2_METADATA_DISABLED": "true"}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=environment, **quiet) as server:
        try:
            wait_for(is_listening, "moto's server")
            yield Bucket(port)
        finally:
            server.terminate()
