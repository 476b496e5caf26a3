import pytest

from rlweb.accounts.models import Token
from rlweb.accounts.services import issue_token
from tests.builders import default_project
from trainer.client import Client, waiting


@pytest.fixture
def rlweb(live_server, admin, two_cpus, monkeypatch):
    """A client of a real web server, with no worker and no Ray. Commands find that server too."""
    default_project()
    monkeypatch.setenv("RLWEB_URL", live_server.url)
    monkeypatch.setenv("RLWEB_TOKEN", issue_token(Token(user=admin, name="client")))
    return Client()


@pytest.fixture
def between_polls(monkeypatch):
    """Takes what is to happen between each poll and the next, in place of the pauses."""

    def arrange(*steps):
        left = list(steps)
        clock = type("Clock", (), {"monotonic": waiting.time.monotonic})
        clock.sleep = lambda seconds: left.pop(0)()
        monkeypatch.setattr(waiting, "time", clock)
        return left

    return arrange
