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
from tests.builders import default_project
from tests.installation import ROOT

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="also the long learning and fault tests")
    parser.addoption("--database", action="store_true", help="only the tests that use a database")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        has_database = "db" in item.fixturenames or item.get_closest_marker("django_db")
        if config.getoption("database") and not has_database:
            return False
        return config.getoption("full") or not item.get_closest_marker("full")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                give_up = pytest.fail if os.environ.get("CI") else pytest.skip
                give_up(f"{item.nodeid} needs {program}, which is not on PATH")


@pytest.fixture(autouse=True)
def _nothing_of_earlier_tests(settings):
    shutil.rmtree(settings.DATA_DIR / "runs", ignore_errors=True)
    cache.clear()  # Of request rates.


@pytest.fixture(scope="session")
def samples():
    """Other people's files, which are read where they lie and are no part of the project."""
    folder = ROOT.parent / "shared" / "samples"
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
