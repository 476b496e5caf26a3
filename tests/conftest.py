import gc
import os
import shutil

import hypothesis
import pytest
from django.core.cache import cache

from rlweb.accounts.models import Token, User
from rlweb.accounts.services import first_administrator, issue_token
from rlweb.cluster.models import Heartbeat
from rlweb.cluster.placement import Node
from rlweb.cluster.services import beat
from tests import installation
from tests.builders import default_project
from trainer.sources import workers

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
gc.set_threshold(50_000)  # At the usual 700, collecting is a quarter of the time to import RLlib.


def pytest_addoption(parser):
    parser.addoption("--stress", action="store_true", help="only the tests that CI adds")
    parser.addoption("--full", action="store_true", help="every test")
    parser.addoption("--database", action="store_true", help="only the tests that use a database")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        has_database = "db" in item.fixturenames or item.get_closest_marker("django_db")
        if config.getoption("database") and not has_database:
            return False
        if config.getoption("full"):
            return True
        if item.get_closest_marker("full"):
            return False
        return bool(item.get_closest_marker("stress")) == config.getoption("stress")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_collection_finish():
    # What has been imported lives to the end, so the collector need never look at it again.
    gc.collect()
    gc.freeze()


def pytest_runtest_setup(item):
    installation.may_start_ray = bool(item.get_closest_marker("ray"))
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                give_up = pytest.fail if os.environ.get("CI") else pytest.skip
                give_up(f"{item.nodeid} needs {program}, which is not on PATH")


@pytest.fixture(autouse=True)
def _nothing_of_earlier_tests(settings):
    for folder in ("runs", "recorded-data", "reports"):
        shutil.rmtree(settings.DATA_DIR / folder, ignore_errors=True)
    cache.clear()  # Of request rates.
    os.environ.pop(workers.VARIABLE, None)  # A source that was run in this process sets it.


@pytest.fixture(scope="session")
def samples():
    """Other people's files, which are read where they lie and are no part of the project."""
    folder = installation.ROOT.parent / "shared" / "samples"
    if not folder.is_dir():
        pytest.skip(f"There are no samples in {folder}")
    return folder


@pytest.fixture
def admin(db):
    return first_administrator()


@pytest.fixture
def member(db):
    user = User.objects.create_user("member", password="a long password")
    user.memberships.create(project=default_project())
    return user


@pytest.fixture
def signed_in(client, admin):
    client.force_login(admin)
    return client


@pytest.fixture
def api(client, admin):
    client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {issue_token(Token(user=admin, name='t'))}"
    return client


@pytest.fixture
def two_cpus(db):
    nodes = [Node("head", {"CPU": 2.0})]
    beat(Heartbeat.Component.RAY, nodes)
    beat(Heartbeat.Component.WORKER)
    return nodes
