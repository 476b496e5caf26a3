"""The settings for a team, and the commands that let people in."""

import re

import pytest

from rlweb.ingest import urls as ingest_urls
from tests.builders import tiny
from tests.installation import Installation

TEAM = {"RLWEB_NETWORK": "tls-proxy", "RLWEB_URL": "https://rlweb.test"}


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return Installation(tmp_path_factory.mktemp("idle"))


def test_djangos_deployment_check_is_clean_under_the_team_settings_alone(idle):
    check = ("check", "--deploy", "--fail-level=WARNING")
    assert idle.command(*check).returncode == 1
    done = idle.command(*check, environment=TEAM)
    assert (done.stdout, done.stderr) == ("System check identified no issues (0 silenced).\n", "")


@pytest.mark.parametrize(
    ("environment", "words"),
    [
        ({"RLWEB_URL": "http://rlweb.test"}, "would cross the network as plain text"),
        (TEAM | {"RLWEB_URL": "http://rlweb.test"}, "set RLWEB_URL to https://"),
        ({"RLWEB_NETWORK": "tls"}, "must be loopback or tls-proxy or private"),
    ],
)
def test_serving_beyond_loopback_without_them_is_refused(idle, environment, words):
    done = idle.command("up", "--host=0.0.0.0", "--port=0", environment=environment)
    assert (done.returncode, words in done.stderr, len(done.stderr.splitlines())) == (1, True, 1)


def test_every_route_of_a_job_may_be_reached_past_the_proxy(idle):
    asked = "from django.conf import settings; print('|'.join(settings.SECURE_REDIRECT_EXEMPT))"
    exempt = re.compile(idle.command("shell", "-c", asked, environment=TEAM).stdout.split()[-1])
    routes = [f"api/v1/{route.pattern}" for route in ingest_urls.rest]
    assert [route for route in [*routes, "api/v1/runs"] if not exempt.search(route)] == [
        "api/v1/runs"
    ]


@pytest.mark.ray
@pytest.mark.full
def test_behind_a_proxy_people_need_tls_and_jobs_still_report(tmp_path):
    with Installation(tmp_path) as rlweb:
        rlweb.environment |= TEAM
        rlweb.start()
        assert rlweb.link.startswith("https://rlweb.test/sign-in/")
        rlweb.url = rlweb.wiring["url"]
        plain = rlweb.api("GET", "runs", allow_redirects=False)
        assert plain.headers["Location"] == "https://rlweb.test/api/v1/runs"
        rlweb.session.headers.update({"X-Forwarded-Proto": "https", "Host": "rlweb.test"})
        assert rlweb.train(tiny())["state"] == "finished"
        path = rlweb.link.removeprefix("https://rlweb.test")
        signed_in = rlweb.session.get(rlweb.url + path, allow_redirects=False)
        assert {cookie.secure for cookie in signed_in.cookies} == {True}


def test_an_invitation_and_a_password_come_from_the_command_line(idle):
    invited = idle.command(
        "invite", "guest", "--project=Default", "--role=viewer", environment=TEAM
    )
    assert invited.stdout.startswith("https://rlweb.test/invitation/"), invited.stderr
    assert "too short" in idle.command("password", "guest", input="brief\n").stderr
    assert idle.command("password", "guest", input="a long password\n").returncode == 0
    asked = "m = Membership.objects.get(); print(m.user.check_password('a long password'), m.role)"
    assert idle.command("shell", "-c", asked).stdout.split()[-2:] == ["True", "viewer"]
