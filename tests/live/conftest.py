"""One real installation for all of these tests: Redis, a Celery worker, Ray and gunicorn."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.files import zipped
from tests.installation import ENDED, Installation, chromium


def pytest_itemcollected(item):
    item.add_marker("ray")


@pytest.fixture(scope="package")
def installation(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("live")) as installation:
        del installation.environment["OMP_NUM_THREADS"]  # Ray then sets it, as it does for users.
        yield installation.start(cpus=4)


@pytest.fixture
def rlweb(installation):
    """Idle when each test begins."""
    yield installation
    for run in installation.api("GET", "runs").json()["results"]:
        if run["state"] not in ENDED:
            installation.api("POST", f"runs/{run['id']}/stop", json={"force": True})
            installation.wait(run["id"])


@pytest.fixture(scope="package")
def browser_context(installation):
    expect.set_options(timeout=120_000)
    with chromium() as browser:
        context = browser.new_context(base_url=installation.url)
        context.set_default_timeout(120_000)
        context.new_page().goto(installation.link)
        context.pages[0].close()
        yield context


@pytest.fixture
def page(browser_context, rlweb):
    """Signed in. An error in the console, or a request to another server, fails the test."""
    page, faults = browser_context.new_page(), []
    own = (rlweb.url, "data:", "blob:")
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def spy(rlweb, tmp_path):
    """Gives a spec's `code` for a Learner in spies.py. `spy.notes()` is what that wrote down."""
    source, path = Path(__file__).with_name("spies.py").read_bytes(), tmp_path / "notes"
    assert rlweb.api("POST", "packages/spies", data=zipped({"spies.py": source})).ok

    def code(name, **more):
        learner = {"name": f"spies.{name}", "args": {"notes": str(path), **more}}
        return {"code": {"package": "spies", "learner": learner}}

    code.notes = lambda: [json.loads(line) for line in path.read_text().splitlines()]
    return code
