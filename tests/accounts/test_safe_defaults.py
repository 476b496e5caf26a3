"""Who gets into Default, what a password reset ends, and what the rate limit counts."""

import io
import re
from unittest.mock import patch

import pytest
from django.core.management import call_command
from django.test import Client

from rlweb.accounts import services
from rlweb.accounts.models import Project, Token, User
from rlweb.runs.models import Job
from rlweb.runs.selectors import planning
from rlweb.runs.services import actions as runs
from tests.accounts.world import JOB_TOKEN, person
from tests.builders import default_project, spec, stored_run

MIGRATE = "rlweb.stack.preparation.migrate"
NEW_PASSWORD = dict.fromkeys(["new_password1", "new_password2"], "another long one")


def bearer(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def token_of(user):
    return services.issue_token(Token(user=user, name="a script"))


@pytest.fixture
def invite(admin, settings, monkeypatch):
    settings.PUBLIC_URL = "http://testserver"
    monkeypatch.setattr(MIGRATE, lambda: None)

    def invite(name, *flags):
        call_command("invite", name, *flags)
        return bearer(token_of(User.objects.get(username=name)))

    return invite


def test_someone_invited_to_one_project_has_no_other(invite):
    Project.objects.create(name="lab")
    run, guest = stored_run(), invite("guest", "--project=lab")
    assert [each["name"] for each in guest.get("/api/v1/projects").json()["results"]] == ["lab"]
    assert guest.delete(f"/api/v1/runs/{run.pk}").status_code == 404
    assert invite("guest").get(f"/api/v1/runs/{run.pk}").status_code == 404


def test_a_newcomer_invited_to_no_project_in_particular_joins_default(invite):
    assert invite("colleague").get("/api/v1/projects").json()["results"] == [
        {"name": "Default", "role": "member", "limits": {}}
    ]


def test_the_queue_names_a_run_only_while_everyone_may_see_it(admin, two_cpus):
    run = runs.launch(admin, spec(top={"name": "a secret"}))[0]
    person("colleague", default_project(), "viewer")
    assert planning.plan(spec()).waits_for == [f"run {run.pk} (a secret)"]
    person("guest")
    assert planning.plan(spec()).waits_for == [f"run {run.pk}"]


def by_the_command(user, administrator, name="password"):
    with patch("sys.stdin", io.StringIO("another long one")), patch(MIGRATE):
        call_command(name, user.username)


def by_djangos_command(user, administrator):
    by_the_command(user, administrator, "changepassword")


def by_an_invitation(user, administrator):
    client = Client()
    assert client.post(client.get(services.invitation_path(user)).url, NEW_PASSWORD).url == "/"


def in_the_admin_panel(user, administrator):
    typed = {"password1": "another long one", "password2": "another long one"}
    page = f"/admin/accounts/user/{user.pk}/password/"
    assert administrator.post(page, typed | {"usable_password": "true"}).status_code == 302


def by_disabling_the_password(user, administrator):
    typed = {"usable_password": "false", "unset-password": "1"}
    assert administrator.post(f"/admin/accounts/user/{user.pk}/password/", typed).status_code == 302


def on_their_own_page(user, administrator):
    (client := Client()).force_login(user)
    typed = NEW_PASSWORD | {"old_password": "a long password"}
    assert client.post("/account", typed).status_code == 302


@pytest.mark.parametrize(
    "reset",
    [
        by_the_command,
        by_djangos_command,
        by_an_invitation,
        in_the_admin_panel,
        by_disabling_the_password,
        on_their_own_page,
    ],
)
def test_no_token_link_or_session_outlives_a_password_reset(signed_in, admin, member, reset):
    (browser := Client()).force_login(member)
    script, anothers = bearer(token_of(member)), bearer(token_of(admin))
    link, invitation = services.issue_sign_in_path(member), services.invitation_path(member)
    reset(member, signed_in)
    assert script.get("/api/v1/runs").status_code == 401
    assert browser.get("/").url.startswith("/sign-in")
    for path in (link, invitation):
        assert "has been used" in Client().get(path, follow=True).text
    assert anothers.get("/api/v1/runs").status_code == 200


def test_someone_who_changes_their_own_password_may_keep_their_tokens(client, member):
    script = bearer(token_of(member))
    client.force_login(member)
    typed = NEW_PASSWORD | {"old_password": "a long password", "keep_tokens": "on"}
    assert client.post("/account", typed).status_code == 302
    assert script.get("/api/v1/runs").status_code == 200


def test_an_administrator_changes_their_password_on_their_own_page(signed_in):
    assert signed_in.get("/admin/password_change/").url == "/account"


def test_a_first_password_is_no_reset(signed_in, admin):
    script = bearer(token_of(admin))
    assert signed_in.post("/account", NEW_PASSWORD).status_code == 302
    assert script.get("/api/v1/runs").status_code == 200


def test_someone_who_is_deactivated_cannot_choose_a_password(member):
    invitation = services.invitation_path(member)
    User.objects.filter(pk=member.pk).update(is_active=False)
    assert "has been used" in Client().get(invitation, follow=True).text


@pytest.mark.parametrize(
    "header", ["Authorization", "X-Forwarded-For", "X-Real-IP", "Cookie", "User-Agent"]
)
def test_no_made_up_header_resets_a_strangers_rate(db, settings, header):
    settings.REQUESTS_PER_MINUTE = 2
    values = (f"Bearer {n}" if header == "Authorization" else f"192.0.2.{n}" for n in range(3))
    replies = [Client().get("/api/v1/runs", headers={header: value}) for value in values]
    assert [reply.status_code for reply in replies] == [401, 401, 429]


def test_all_of_a_users_tokens_share_a_rate_and_no_one_else_is_held_up(admin, member, settings):
    settings.REQUESTS_PER_MINUTE = 1
    stored_run()
    Job.objects.update(token_digest=services.digest(JOB_TOKEN))
    secrets = ["wrong", "wrong too", token_of(member), token_of(member), token_of(admin)]
    statuses = [bearer(secret).get("/api/v1/runs").status_code for secret in secrets]
    assert statuses == [401, 429, 200, 429, 200]
    batch = {"first": 1, "events": []}
    assert bearer(JOB_TOKEN).post("/api/v1/ingest", batch, "application/json").status_code == 200


def test_a_crowd_of_addresses_does_not_push_a_count_out(db, settings):
    settings.REQUESTS_PER_MINUTE = 1
    client = Client()
    for address in ["2001:db8::1", *(f"10.0.{n // 200}.{n % 200}" for n in range(400))]:
        assert client.get("/api/v1/runs", REMOTE_ADDR=address).status_code == 401
    refused = client.get("/api/v1/runs", REMOTE_ADDR="2001:db8::2")  # One host has the whole /64.
    assert re.match("The limit is 1 ", refused.json()["detail"])
