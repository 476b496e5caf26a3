"""Each fails when an upgrade of Ray changes what its Jobs API says of a job that has failed."""

from uuid import uuid4

import pytest

from rlweb.cluster.client import RayClient
from tests.installation import wait_for
from trainer.ray_internals import messages


@pytest.fixture
def ray(rlweb):
    return RayClient(rlweb.wiring["ray_url"], rlweb.wiring["ray_token"])


def run_to_its_end(ray, command, runtime_env):
    name = uuid4().hex
    ray.submit(name, command, runtime_env)
    wait_for(lambda: ray.submission(name).has_ended, "the job's end")
    return name, ray.submission(name).message


def test_a_failed_commands_exit_code_is_told_from_its_log(ray):
    name, message = run_to_its_end(ray, "echo exit code 5; exit 127", {})
    assert messages.exit_code_in(message) == 127
    assert not messages.failed_in_setup(message)
    assert "exit code 5" in message
    assert messages.without_log(message).endswith("127")
    assert "echo" in ray.log_of(name)
    assert "echo" not in ray.log_tail(name)


def test_a_package_that_is_missing_is_a_failure_in_setup(ray):
    _, message = run_to_its_end(ray, "true", {"working_dir": "gcs://_ray_pkg_missing.zip"})
    assert messages.failed_in_setup(message)
    assert messages.exit_code_in(message) is None
