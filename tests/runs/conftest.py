import pytest

from rlweb.runs.services import actions
from tests.builders import spec
from tests.runs.fake_ray import Ray


@pytest.fixture
def ray(two_cpus):
    return Ray(two_cpus)


@pytest.fixture
def launch(admin, ray):
    return lambda cpus=1: actions.launch(admin, spec(env_runners={"num_env_runners": cpus - 1}))[0]
