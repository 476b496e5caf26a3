"""Finds every form by following links, the admin panel's too, and sends each button twice."""

import io
import re
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from html.parser import HTMLParser
from urllib.parse import parse_qs, urlencode, urljoin, urlsplit

import pytest
from django.apps import apps
from django.contrib.sessions.models import Session
from django.db import connection, transaction
from django.test import Client
from django.urls import resolve

from rlweb.accounts.services import invitation_path
from rlweb.artifacts.store import store
from rlweb.policies import services as policies
from rlweb.runs.models import Checkpoint, Job, Run
from rlweb.runs.services import actions as runs
from rlweb.scripts.services import actions as scripts
from rlweb.sweeps import services as sweeps
from rlweb.web.models import Submission
from tests.accounts import world as worlds
from tests.accounts.test_every_route import EXPECTED
from tests.alerts.runs import launched, logging
from tests.builders import iteration, report, spec, start, streamed, trained_run
from tests.files import zipped
from tests.forms import sent_by
from trainer.report import events

PASSWORD = "a long password"
FILES = {"trial/result.json": b'{"training_iteration": 1, "timesteps_total": 5}\n', "a.py": b""}
ZIP = zipped(FILES)
CHANGE_NOTHING = {"runs/new/plan", "health/nodes", "health/nodes/<key>", "reports/<pk>/preview"}
"""A plan or a preview is only drawn, and a probe of the nodes is kept by Ray."""


@dataclass
class Form:
    target: str
    html: str = ""
    uploads: list = field(default_factory=list)
    unticked: list = field(default_factory=list)
    buttons: list = field(default_factory=list)
    """Where each sends the form, and what it adds."""


class Page(HTMLParser):
    def __init__(self, url, html):
        super().__init__()
        self.url, self.links, self.forms, self.form = url, [], [], None
        self.sources = iter(re.findall(r"<form.*?</form>", html, re.DOTALL))
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if link := (tag == "a" and attrs.get("href")) or attrs.get("hx-get"):
            self.links.append(urljoin(self.url, link))
        if tag == "form":
            self.form = Form(urljoin(self.url, attrs.get("action", "")), next(self.sources))
            if attrs.get("method") == "post":
                self.forms.append(self.form)
        elif attrs.get("type") == "file":
            self.form.uploads.append(attrs["name"])
        elif attrs.get("type") == "checkbox" and "checked" not in attrs and "name" in attrs:
            self.form.unticked.append(attrs["name"])
        elif tag == "button" and "hx-post" in attrs:
            self.form.buttons.append((attrs["hx-post"], {}))
        elif attrs.get("type", "submit" if tag == "button" else "") == "submit":
            adds = {attrs["name"]: attrs.get("value", "")} if "name" in attrs else {}
            self.form.buttons.append((self.form.target, adds))


def route_of(url):
    return re.sub(r"<\w+:", "<", resolve(urlsplit(url).path).route)


def pages_from(client, *starts):
    """Yields each kind of page once, and every run's, sweep's and checkpoint's."""
    seen, waiting = set(), list(starts)
    for url in waiting:
        parts = urlsplit(url)
        if parts.netloc or parts.path.startswith(("/api/", "/static/")):
            continue
        where = route_of(url) if parts.path.startswith("/admin/") else parts.path
        key = (where, *parse_qs(parts.query).keys() & {"saved"})
        if key not in seen:
            seen.add(key)
            reply = client.get(url)
            if reply.status_code == 200 and "html" in reply.get("Content-Type", ""):
                page = Page(url, reply.text)
                waiting += page.links
                yield page


def filled_in(form, target, world):
    sent = sent_by(form.html)
    typed = {
        **dict.fromkeys(("password", "old_password", "new_password1", "new_password2"), PASSWORD),
        **dict.fromkeys(("name", "tags", "notes", "title"), "typed"),
        "username": "admin" if target.startswith("/sign-in") else "outsider",
    }
    for name in form.unticked:
        sent.pop(name, None)
    sent |= {name: text for name, text in typed.items() if sent.get(name) == [""]}
    if target.endswith("/record"):
        sent["checkpoint"] = re.findall(r'<option value="(\d+)"', form.html)[:1]
    if target.endswith("/change"):
        sent["training.lr"] = ["0.002"]
    if route_of(target) == "reports/<pk>/edit":
        sent["text"] = ["typed"]
    ticked = {"/runs/act": world.idle.pk, "/runs/deleted": world.deleted.pk}
    return sent | ({"run": ticked[target]} if target in ticked else {})


def send(client, target, values, uploads):
    files = {name: io.BytesIO(ZIP) for name in uploads}
    for file in files.values():
        file.name = "sent.zip"
    if files:
        reply = client.post(target, values | files)
    else:
        body = urlencode(values, doseq=True)
        reply = client.post(target, body, "application/x-www-form-urlencoded")
    cookies = {name: cookie.value for name, cookie in reply.cookies.items()}
    if reply.streaming:  # An import works as it answers, and its repeat finds nothing new.
        streamed(reply)
        return reply.status_code, None, cookies, None
    return reply.status_code, reply.get("Location"), cookies, reply.content


@cache
def query_for(model):
    """Compiled once, since every table is read a thousand times."""
    return model._base_manager.order_by("pk").values_list().query.sql_with_params()


def all_rows():
    models = [model for model in apps.get_models(True) if model is not Submission]
    with connection.cursor() as cursor:
        return {model: cursor.execute(*query_for(model)).fetchall() for model in models}


def without_sessions(rows):
    return {model: found for model, found in rows.items() if model.__name__ != "Session"}


@pytest.fixture
def world(two_cpus, admin):
    """Has a subject in each state that a form needs."""
    admin.set_password(PASSWORD)
    admin.save()
    world = worlds.build()
    world.idle, world.deleted, untrusted = (trained_run([1.0, 2.0]) for _ in range(3))
    runs.delete(world.deleted, admin)
    for brought in Checkpoint.objects.filter(job__run=untrusted):
        store().put(brought.path, io.BytesIO(ZIP))
        brought.is_trusted = False
        brought.save()
    recorded = Checkpoint.objects.filter(job__run=world.idle).first()
    playing = {"episodes": 1, "seed": 0, "explore": False}
    runs.stop_job(policies.play(admin, recorded, Job.Kind.REPLAY, **playing), admin)
    trained_run([1.0], ended=None)
    logging(launched(), kl=0.9)  # Its finding has a fix.
    scripts.stop(scripts.launch(admin, world.script.job.spec, world.project), admin)
    finished, _ = sweeps.launch(admin, spec(training={"lr": {"grid_search": [0.1, 0.2]}}))
    for run in Run.objects.filter(trial__configuration__sweep=finished):
        report(start(run), iteration(1, return_mean=1.0), events.Ended(state="finished"))
    sweeps.advance_all()
    world.token.user = admin
    world.token.save()
    return world


def test_each_form_that_is_sent_twice_acts_once_and_gets_the_same_answer(world, admin, monkeypatch):
    monkeypatch.setattr("rlweb.web.once.DOUBLE_CLICK_S", 3600)
    signed_in, stranger = Client(enforce_csrf_checks=True), Client(enforce_csrf_checks=True)
    signed_in.force_login(admin)
    invitation = invitation_path(world.outsider)
    set_password = stranger.get(invitation)["Location"]
    editor = Page("/", signed_in.get("/runs/new/edit").text).forms[-1]
    editor.buttons = [(f"/checks/{world.check.pk}/stop", {})]  # Its button comes with a check.
    forms = [(signed_in, editor)]
    for client, starts in ((signed_in, ["/"]), (stranger, ["/sign-in", set_password])):
        forms += [(client, form) for page in pages_from(client, *starts) for form in page.forms]

    acted, tried = set(), set()
    for client, form in forms:
        for target, button in form.buttons:
            kind = (route_of(target), *sent_by(form.html), *button, button.get("action"))
            if kind in tried:
                continue
            values = filled_in(form, target, world) | button
            cookies, before = deepcopy(client.cookies), all_rows()
            with transaction.atomic():
                first = send(client, target, values, form.uploads)
                after_first = all_rows()
                client.cookies = deepcopy(cookies)  # The browser never saw the first answer.
                second = send(client, target, values, form.uploads)
                assert first[0] < 500, (target, button)
                if after_first != before:
                    assert second == first, (target, button)
                assert without_sessions(all_rows()) == without_sessions(after_first), (
                    target,
                    button,
                )
                transaction.set_rollback(True)
            client.cookies = cookies
            if without_sessions(after_first) != without_sessions(before) or target == "/sign-out":
                acted.add(route_of(target))
                tried.add(kind)

    posted = {route for route, method in EXPECTED if method == "POST"}
    assert {route for route in posted if not route.startswith("api/")} - acted == CHANGE_NOTHING
    assert len([route for route in acted if route.startswith("admin/")]) >= 5


def posting_as_a_page(client, address):
    """Returns a function that sends a form with the token that this page has."""
    token = sent_by(client.get(address).text)["csrfmiddlewaretoken"][0]
    return lambda target, **values: client.post(target, values | {"csrfmiddlewaretoken": token})


def test_a_form_that_was_refused_acts_when_it_is_sent_again(signed_in, admin, two_cpus):
    run = trained_run([1.0], ended=None)
    post = posting_as_a_page(signed_in, "/")
    post(f"/runs/{run.pk}/delete")
    report(run, events.Ended(state="finished"))
    post(f"/runs/{run.pk}/delete")
    assert not Run.objects.exists()


def test_a_new_token_is_not_shown_again_once_the_sign_in_has_ended(signed_in):
    post = posting_as_a_page(signed_in, "/account")
    body = {"name": "laptop", "expires": "90"}
    assert "new-token" in post("/account", **body).text
    Session.objects.all().delete()
    assert post("/account", **body)["Location"].startswith("/sign-in")
