"""A stored page, SVG or script does not run in Chromium, however it is opened."""

import io

import pytest
from django.urls import path

from rlweb import urls
from rlweb.artifacts.downloads import serve
from rlweb.artifacts.store import store

pytestmark = [pytest.mark.needs("chromium"), pytest.mark.urls(__name__)]

SCRIPT = "localStorage.ran = 'yes'"
PAGE = f"<!doctype html><script>{SCRIPT}</script>"
SVG = (
    f'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>{SCRIPT}</script></svg>'
)
STORED = {"a.html": PAGE, "a.svg": SVG, "a.js": SCRIPT, "a.txt": PAGE, "a.png": SVG, "a.json": PAGE}
LOAD = """([tag, src]) => new Promise((resolve) => {
  const element = Object.assign(document.createElement(tag), { src });
  element.onload = () => resolve(element.naturalWidth ?? "loaded");
  element.onerror = () => resolve("refused");
  document.body.append(element);
})"""

urlpatterns = [
    path("stored/<name>", lambda request, name: serve(request, f"runs/1/{name}", name)),
    *urls.urlpatterns,
]


def test_no_stored_script_runs(browser_page):
    page = browser_page
    for name, content in STORED.items():
        store().put(f"runs/1/{name}", io.BytesIO(content.encode()))
    for name in ("a.txt", "a.png", "a.json"):
        assert page.goto(f"/stored/{name}").ok
    page.goto("/account")
    for name in ("a.html", "a.svg"):
        with page.expect_download() as saved:
            page.evaluate("(address) => location.assign(address)", f"/stored/{name}")
        assert saved.value.suggested_filename == name
    assert page.evaluate(LOAD, ["img", "/stored/a.svg"]) == 7
    assert page.evaluate(LOAD, ["script", "/stored/a.js"]) == "refused"
    assert page.evaluate("localStorage.ran") is None
