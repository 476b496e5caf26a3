"""Chromium against a server in the test's own process, for pages that need no worker and no Ray."""

import pytest
from django.conf import settings
from django.test import Client
from playwright.sync_api import expect

from rlweb.stack.preparation import compress_plotly
from tests.builders import default_project
from tests.installation import chromium

TIMEOUT_MS = 30_000


@pytest.fixture(scope="package")
def browser():
    compress_plotly()
    with pytest.MonkeyPatch.context() as patch, chromium() as browser:
        # Playwright runs an event loop, under which Django would refuse to query.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        yield browser


@pytest.fixture
def page_of(browser, live_server):
    """Gives a function that opens a page for a user. A script's error fails the test."""
    default_project()
    contexts, errors = [], []
    expect.set_options(timeout=TIMEOUT_MS)

    def open_page(user, **options):
        client = Client()
        client.force_login(user)
        name = settings.SESSION_COOKIE_NAME
        context = browser.new_context(base_url=live_server.url, **options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_MS)
        context.add_cookies(
            [{"name": name, "value": client.cookies[name].value, "url": live_server.url}]
        )
        context.on("weberror", lambda error: errors.append(error.error))
        return context.new_page()

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def browser_page(page_of, admin):
    """A page on which the administrator is signed in."""
    return page_of(admin)
