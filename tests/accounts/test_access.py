import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from rlweb.accounts import services
from rlweb.accounts.models import SignInLink, Token, User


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
    assert "has expired" in client.get(path).text
    assert client.get("/").url.startswith("/sign-in")


def test_a_password_signs_a_member_in_but_not_to_the_admin_panel(client, member):
    client.post("/sign-in", {"username": "member", "password": "a long password"})
    assert client.get("/").status_code == 200
    assert client.get("/admin/", follow=True).status_code == 403


def test_a_poll_whose_session_has_ended_gets_401_and_no_sign_in_page(client, db):
    response = client.get("/", headers={"HX-Request": "true"})
    assert response.status_code == 401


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


def test_someone_makes_a_token_of_their_own_which_is_shown_once_and_expires(client, member):
    client.force_login(member)
    page = client.post("/account", {"name": "ci", "expires": "30", "read_only": "on"})
    secret = re.search('id="new-token">(.*?)<', page.text)[1]
    assert "no-store" in page["Cache-Control"]
    assert secret not in client.get("/account").text + str(Token.objects.values().get())
    client.logout()
    headers = {"Authorization": f"Bearer {secret}"}
    assert client.get("/api/v1/runs", headers=headers).status_code == 200
    assert "read-only" in client.post("/api/v1/runs", headers=headers).json()["detail"]
    Token.objects.update(expires_at=Token.objects.get().expires_at - timedelta(days=30))
    assert "has expired" in client.get("/api/v1/runs", headers=headers).json()["detail"]


def sign_in(client, password, **options):
    return client.post("/sign-in", {"username": "member", "password": password}, **options)


def test_five_wrong_passwords_lock_that_address_out_until_the_password_is_reset(client, member):
    assert [sign_in(client, "wrong").status_code for _ in range(5)] == [200] * 4 + [429]
    assert "15 minutes" in sign_in(client, "a long password").text
    assert sign_in(Client(), "a long password", REMOTE_ADDR="127.0.0.2").status_code == 302
    services.set_password(member, "another long one")
    assert sign_in(client, "another long one").status_code == 302


@pytest.mark.parametrize(("network", "status"), [("tls-proxy", 302), ("loopback", 429)])
def test_only_a_proxys_word_on_the_address_is_taken(client, member, settings, network, status):
    settings.NETWORK = network
    for claimed in range(5):
        sign_in(client, "wrong", HTTP_X_FORWARDED_FOR=f"192.0.2.{claimed}, 192.0.2.50")
    assert sign_in(client, "wrong", HTTP_X_FORWARDED_FOR="192.0.2.50").status_code == 429
    assert (
        sign_in(client, "a long password", HTTP_X_FORWARDED_FOR="192.0.2.9").status_code == status
    )


def test_a_made_up_header_does_not_reset_a_users_rate(signed_in, settings):
    settings.REQUESTS_PER_MINUTE = 1
    replies = (signed_in.get("/account", headers={"Authorization": each}) for each in "ab")
    assert [each.status_code for each in replies] == [200, 429]


def test_an_invitation_survives_a_preview_and_works_once(signed_in):
    guest, client = User.objects.create_user("guest"), Client()
    chosen = {"action": "invite", "_selected_action": guest.pk}
    link = re.search('"invitation">(.*?)<', signed_in.post("/admin/accounts/user/", chosen).text)[1]
    Client().get(link, follow=True)
    form = client.get(link).url
    typed = dict.fromkeys(["new_password1", "new_password2"], "a long password")
    assert "No runs yet" in client.post(form, typed, follow=True).text
    assert "has been used" in Client().get(link, follow=True).text


def test_the_first_administrator_sets_a_password_and_then_needs_it_to_change_it(signed_in):
    typed = dict.fromkeys(["new_password1", "new_password2"], "a long password")
    assert [signed_in.post("/account", typed).status_code for _ in range(2)] == [302, 400]
