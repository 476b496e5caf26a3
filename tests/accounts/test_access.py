import re
from datetime import timedelta

import pytest
from django.urls import URLResolver, get_resolver
from django.utils import timezone

from rlweb.accounts import services
from rlweb.accounts.models import SignInLink, Token
from tests.builders import stored_run

OPEN = {"/healthz", "/sign-in"}
OWN_CREDENTIAL = {
    "/sign-in/1": [405],
    "/api/v1/ingest": [405],
    "/api/v1/ingest/claim": [400, 405],
    "/api/v1/ingest/checkpoint": [405],
}


def every_path(patterns=None, prefix="/"):
    for each in get_resolver().url_patterns if patterns is None else patterns:
        part = re.sub(r"\(\?P<app_label>.*?\)", "runs", str(each.pattern))
        path = prefix + re.sub(r"\(\?P<.*?\)|<.*?>", "1", part).strip("^$")
        if isinstance(each, URLResolver):
            yield from every_path(each.url_patterns, path)
        else:
            yield path


def test_a_stranger_gets_nothing_but_the_sign_in_page_and_healthz(client, db):
    stored_run("secret name")
    paths = set(every_path()) - OPEN
    assert len(paths) > 40
    for path in paths:
        for response in (client.get(path, follow=True), client.post(path, follow=True)):
            sent_to_sign_in = response.request["PATH_INFO"] == "/sign-in"
            assert sent_to_sign_in or response.status_code in (
                401,
                *OWN_CREDENTIAL.get(path, ()),
            ), path
            assert "secret name" not in response.text


def test_every_page_has_the_content_security_policy(signed_in):
    for path in ("/", "/sign-in", "/admin/", "/api/v1/docs", "/missing"):
        policy = signed_in.get(path).headers["Content-Security-Policy"]
        assert "default-src 'self'" in policy
        assert "script-src" not in policy


def test_a_link_signs_in_once(client, admin):
    path = services.issue_sign_in_path(admin)
    assert "No runs yet" in client.get(path, follow=True).text
    client.logout()
    assert "has been used" in client.get(path, follow=True).text


def test_a_link_expires(client, admin):
    path = services.issue_sign_in_path(admin)
    SignInLink.objects.update(expires_at=timezone.now() - timedelta(seconds=1))
    assert client.get(path).url == "/sign-in"


def test_a_password_signs_a_member_in_but_not_to_the_admin_panel(client, member):
    client.post("/sign-in", {"username": "member", "password": "a long password"})
    assert client.get("/").status_code == 200
    assert client.get("/admin/", follow=True).status_code == 403


def test_a_poll_whose_session_has_ended_reloads_its_page(client, db):
    response = client.get("/", headers={"HX-Request": "true"})
    assert (response.status_code, response["HX-Refresh"]) == (401, "true")


@pytest.mark.parametrize("revoke", ["delete the token", "deactivate the user"])
def test_a_token_made_in_the_admin_panel_is_shown_once_and_can_be_revoked(
    signed_in, member, revoke
):
    page = signed_in.post("/admin/accounts/token/add/", {"user": member.pk, "name": "laptop"})
    secret = re.search('id="new-token">(.*?)<', page.text)[1]
    assert secret not in str(Token.objects.values().get())
    signed_in.logout()
    headers = {"Authorization": f"Bearer {secret}"}
    assert signed_in.get("/api/v1/runs", headers=headers).status_code == 200
    if revoke == "delete the token":
        Token.objects.all().delete()
    else:
        member.is_active = False
        member.save()
    assert signed_in.get("/api/v1/runs", headers=headers).status_code == 401
