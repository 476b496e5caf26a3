"""What is changed in the admin panel is on record under Actions."""

import pytest
from django.contrib import admin as panel
from django.contrib.auth.models import Permission

from rlweb.accounts import services
from rlweb.accounts.models import Action, Membership, Project, Token
from rlweb.accounts.scoped_admin import Recorded
from rlweb.alerts.models import Webhook
from tests.builders import stored_run
from tests.forms import sent_by


@pytest.fixture
def lab(db):
    return Project.objects.create(name="lab")


@pytest.fixture
def submit(signed_in):
    def submit(path, **changes):
        """Sends the page's form with the changes, and returns the actions that it adds."""
        Action.objects.all().delete()
        page = signed_in.get(f"/admin/{path}").text
        unticked = ("DELETE", "is_staff", "is_superuser", "groups", "user_permissions", "sources")
        form = {name: text for name, text in sent_by(page).items() if not name.endswith(unticked)}
        assert signed_in.post(f"/admin/{path}", form | changes).status_code == 302
        return [(str(action), action.project) for action in Action.objects.order_by("pk")]

    return submit


@pytest.mark.parametrize("page", ["project", "user"])
def test_a_role_that_is_given_changed_or_taken_is_on_record(submit, lab, member, page):
    member.memberships.all().delete()
    path = f"accounts/{page}/{lab.pk if page == 'project' else member.pk}/change/"
    active = {"is_active": "on"}
    row = {"memberships-0-user": member.pk, "memberships-0-project": lab.pk}
    assert submit(path, **active, **row, **{"memberships-0-role": "viewer"}) == [
        ("admin made member a viewer", "lab")
    ]
    assert submit(path, **active, **{"memberships-0-role": "owner"}) == [
        ("admin made member an owner", "lab")
    ]
    assert submit(path, **active, **{"memberships-0-DELETE": "on"}) == [
        ("admin removed member", "lab")
    ]


def test_a_role_that_is_handed_to_another_is_on_record_for_both(submit, lab, member, admin):
    Membership.objects.create(project=lab, user=member)
    said = submit(f"accounts/project/{lab.pk}/change/", **{"memberships-0-user": admin.pk})
    assert said == [("admin removed member", "lab"), ("admin made admin a member", "lab")]


def test_opening_or_limiting_a_project_is_on_record(submit, lab):
    assert submit(f"accounts/project/{lab.pk}/change/", everyone="viewer", cpu_limit="4") == [
        ("admin changed the project lab: Everyone else is a viewer; CPU limit 4", "lab")
    ]


def test_a_new_administrator_and_a_new_permission_are_on_record(submit, member):
    brings = Permission.objects.get(codename="bring_code").pk
    path = f"accounts/user/{member.pk}/change/"
    ((said, _),) = submit(path, is_active="on", is_superuser="on", user_permissions=brings)
    assert "the user member: Superuser status yes" in said
    assert "Can bring code" in said


def test_links_passwords_tokens_and_deletions_are_on_record_with_no_secret(signed_in, member):
    token = Token(user=member, name="laptop")
    services.issue_token(token)
    hook = {"name": "chat", "url": "http://127.0.0.1:1/a-secret", "on_failed": "on"}
    password = dict.fromkeys(["password1", "password2"], "a-secret password")
    for path, form in (
        ("accounts/user/", {"action": "invite", "_selected_action": member.pk}),
        (f"accounts/token/{token.pk}/delete/", {"post": "yes"}),
        (f"accounts/user/{member.pk}/password/", password | {"usable_password": "true"}),
        ("alerts/webhook/add/", sent_by(signed_in.get("/admin/alerts/webhook/add/").text) | hook),
        (f"accounts/user/{member.pk}/delete/", {"post": "yes"}),
    ):
        before = Action.objects.count()
        signed_in.post(f"/admin/{path}", form)
        assert Action.objects.count() == before + 1, path
    assert Webhook.objects.exists()
    assert "a-secret" not in str(list(Action.objects.values()))


def test_every_part_of_the_admin_panel_keeps_the_record():
    assert [part for part in panel.site._registry.values() if not isinstance(part, Recorded)] == []


def test_a_mistyped_filter_does_not_list_everything(signed_in):
    assert signed_in.get("/admin/runs/run/?stat=failed", follow=True).status_code == 400


def test_a_renamed_run_is_on_record(submit):
    run = stored_run()
    said = submit(f"runs/run/{run.pk}/change/", name="renamed")
    assert said == [("admin changed the run renamed: Name renamed", "Default")]
