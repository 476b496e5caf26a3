"""A viewer is offered nothing that would be refused."""

from html.parser import HTMLParser
from urllib.parse import parse_qsl, urljoin, urlsplit

import pytest
from django.db import transaction
from django.urls import resolve

from rlweb.runs.models import Checkpoint
from rlweb.runs.services import actions as runs
from rlweb.sweeps import services as sweeps
from tests.accounts import world as worlds
from tests.accounts.test_every_route import EXPECTED, path_of
from tests.builders import checkpoint, iteration, report, spec, start, stored_run


class Offers(HTMLParser):
    """A page's links, and what each of its buttons would post."""

    def __init__(self, page):
        super().__init__()
        self.links, self.posts, self._form, self._select = set(), [], None, None
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if link := attrs.get("hx-get") or (tag == "a" and attrs.get("href")):
            self.links.add(link)
        if tag == "form" and attrs.get("method") == "post":
            self._form = attrs.get("action", ""), {}
        action, fields = self._form or ("", {})
        own = {attrs["name"]: attrs.get("value") or ""} if attrs.get("name") else {}
        if "hx-post" in attrs:
            self.posts.append((attrs["hx-post"], fields, {}))
        elif tag == "button" and self._form and not attrs.keys() & {"type", "disabled"}:
            self.posts.append((attrs.get("formaction", action), fields, own))
        elif attrs.get("type") == "hidden":
            fields |= own
        elif tag == "select":
            self._select = attrs.get("name")
        elif tag == "option" and self._select == "project":
            is_chosen = "selected" in attrs or "project" not in fields
            fields["project"] = attrs["value"] if is_chosen else fields["project"]

    def handle_endtag(self, tag):
        if tag == "form":
            self._form = None


@pytest.fixture
def world(two_cpus):
    """Its project also has runs and a sweep in the states that bring other buttons."""
    world = worlds.build()
    member, project = world.member, world.project
    for is_stopping in (False, True):
        run = start(runs.launch(member, spec(), project=project)[0])
        report(run, iteration(1), *checkpoint())
        if is_stopping:
            runs.stop(run, member)
            Checkpoint.objects.filter(job__run=run).update(is_trusted=False)
    sweeps.stop(sweeps.launch(member, spec(top={"seeds": 2}), project=project)[0], member)
    return world


def kind_of(url):
    """Links that differ only in a value of the query lead to the same page with other data."""
    parts = urlsplit(url)
    return parts.path, frozenset(name for name, _ in parse_qsl(parts.query))


def is_refused(reply):
    return reply.status_code == 403 or "Not allowed." in reply.getvalue().decode(errors="replace")


def crawl(client, world, ticked):
    """Returns what was offered and then refused, and the routes of all that was posted."""
    pages = [route for route, method in EXPECTED if method == "GET" and "api/" not in route]
    waiting = [path_of(route, world) for route in pages if not route.startswith("sign-in")]
    seen, refused, posted = set(map(kind_of, waiting)), set(), set()
    while waiting:
        reply = client.get(url := waiting.pop())
        if is_refused(reply) or reply.status_code == 400:
            refused.add(f"GET {url}")
        if "html" not in reply.get("Content-Type", ""):
            continue
        offers = Offers(reply.text)
        for link in (urljoin(url, link) for link in offers.links):
            if link.startswith("/") and kind_of(link) not in seen:
                seen.add(kind_of(link))
                waiting.append(link)
        for action, fields, button in offers.posts:
            target = urljoin(url, action)
            key = (target, *button, fields.get("fork"))
            if key in seen or target == "/sign-out":
                continue
            seen.add(key)
            posted.add(resolve(urlsplit(target).path).route)
            with transaction.atomic():
                if is_refused(client.post(target, {"run": ticked.pk} | fields | button)):
                    refused.add(f"POST {target} {button} on {url}")
                transaction.set_rollback(True)
    return sorted(refused), posted


def test_no_page_offers_a_viewer_what_would_be_refused(client, world):
    world.viewer.memberships.filter(project__is_default=True).delete()
    client.force_login(world.viewer)
    refused, posted = crawl(client, world, world.run)
    assert not refused, "\n".join(refused)
    assert posted >= {"views", "account", "runs/new/edit"}


@pytest.mark.full
def test_a_viewer_who_is_a_member_elsewhere_is_offered_none_of_this_projects_actions(client, world):
    """The list's actions appear as runs are ticked, which a test in Chromium covers."""
    client.force_login(world.viewer)
    refused, _ = crawl(client, world, stored_run())
    assert not refused, "\n".join(refused)


def test_a_member_is_offered_those_actions(client, world):
    client.force_login(world.member)
    for page, action in (
        (world.run, "/delete"),
        (world.checkpoint, "/pin"),
        (world.sweep, "/stop"),
    ):
        offers = Offers(client.get(page.get_absolute_url()).text)
        assert page.get_absolute_url() + action in [target for target, _, _ in offers.posts]
