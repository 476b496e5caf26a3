"""How the client finds its server, where its token goes, and what it does when none answers."""

import json
import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from django.core.cache import cache
from django.middleware.security import SecurityMiddleware

from rlweb.accounts.models import Token, User
from rlweb.datafolder import Wiring
from rlweb.runs.models import Run
from rlweb.stack.local_token import LocalToken
from tests.builders import stored_run
from tests.installation import ROOT
from tests.servers import serving
from trainer.client import Client, Error, NoAnswer, Refused, server, waiting


@pytest.fixture
def closed_url():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{closed.getsockname()[1]}"


@pytest.fixture
def up(rlweb, settings, tmp_path, monkeypatch):
    """Notes a token in a data folder, as `rlweb up` does. No variable names the server."""
    settings.DATA_DIR = tmp_path
    monkeypatch.setenv("RLWEB_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("RLWEB_URL")
    monkeypatch.delenv("RLWEB_TOKEN")
    return LocalToken(Wiring(rlweb.server.url))


def test_all_that_it_may_import_is_in_the_light_distribution():
    source = "".join(path.read_text() for path in (ROOT / "trainer/client").glob("*.py"))
    imports = re.findall(r"(?m)^ *(from trainer\S* import [\w, ]+)", source)
    code = "\n".join([*imports, "import sys, trainer.command", "print(*sys.modules)"])
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "trainer.client.specs" in loaded
    assert not {"ray", "torch", "django", "pandas", "gymnasium"} & set(loaded)


def test_on_the_servers_machine_it_needs_no_setup_even_after_a_new_password(up, tmp_path):
    pk, client = stored_run().pk, Client()
    assert client.run(pk).name == "run"
    assert (tmp_path / "wiring.json").stat().st_mode & 0o777 == 0o600
    Token.objects.all().delete()
    with pytest.raises(NoAnswer, match="has been revoked"):
        client.run(pk)
    up.replace_if_revoked()
    up.replace_if_revoked()
    assert (client.run(pk).name, Token.objects.count()) == ("run", 1)
    up.revoke()
    assert not Token.objects.exists()


@pytest.mark.parametrize("lost", ["is_active", "is_superuser"])
def test_the_token_passes_to_the_next_administrator(up, admin, lost):
    heir = User.objects.create_superuser("heir")
    User.objects.filter(pk=admin.pk).update(**{lost: False})
    up.replace_if_revoked()
    assert Token.objects.exclude(name="client").get().user == heir


def test_it_reaches_its_own_server_past_a_proxy_with_tls(up, settings, monkeypatch, closed_url):
    settings.SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    settings.SECURE_SSL_REDIRECT = True
    monkeypatch.setenv("http_proxy", closed_url)
    # The live server made its own middleware as it started, under the settings of that time.
    monkeypatch.setattr(
        SecurityMiddleware, "process_request", SecurityMiddleware(print).process_request
    )
    client = Client()
    assert client.run(stored_run().pk).name == "run"
    assert len(Client(token=client.server.token).runs()) == 1
    with pytest.raises(Refused, match="redirects to https://"):
        Client(client.server.url, client.server.token).runs()


def test_a_wait_outlasts_a_restart_with_a_new_port_and_token(
    up, rlweb, tmp_path, between_polls, closed_url, capsys
):
    run = Client().run(stored_run().pk)
    with serving(lambda *_: (502, b"<html>Bad gateway")) as proxy:
        left = between_polls(
            lambda: (up.revoke(), Wiring.remove(tmp_path)),
            lambda: LocalToken(Wiring(closed_url)),
            lambda: LocalToken(Wiring(proxy)),
            lambda: LocalToken(Wiring(rlweb.server.url)),
            lambda: Run.objects.update(state="finished"),
        )
        assert (run.wait().state, left) == ("finished", [])
    assert "waiting for the server: rlweb is not running" in capsys.readouterr().err
    assert Token.objects.exclude(name="client").count() == 1


def test_a_wait_gives_up_on_a_server_that_stays_away(rlweb, closed_url, monkeypatch):
    run = rlweb.run(stored_run().pk)
    rlweb.server.url = closed_url
    with pytest.raises(TimeoutError, match="No rlweb answers"):
        run.wait(timeout=0)
    monkeypatch.setattr(waiting, "RESTART_PATIENCE_S", 0)
    with pytest.raises(NoAnswer, match="Connection refused"):
        run.wait()


def test_a_token_that_was_found_goes_to_no_other_address(up, monkeypatch, closed_url, tmp_path):
    with pytest.raises(Error, match=f"no token for {closed_url}"):
        Client(closed_url)
    monkeypatch.setenv("RLWEB_URL", own := Wiring.read(tmp_path).url)
    assert len(Client().runs()) == 0
    monkeypatch.setenv("RLWEB_TOKEN", "mine")
    with pytest.raises(Error, match=f"no token for {closed_url}"):
        Client(closed_url)
    with pytest.raises(Refused, match="This token is not valid"):
        Client(f"{own}/").runs()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Start it with `rlweb up`"),
        (("ftp://localhost", "t"), "must look like"),
        (("http://localhost:port", "t"), "must look like"),
        (("http://me:secret@localhost", "t"), "must look like"),
        (("localhost:1", "secret\nsecret"), "Copy it again"),
    ],
)
def test_a_bad_address_or_token_is_named_and_not_repeated(arguments, message):
    with pytest.raises(Error, match=message) as refusal:
        Client(*arguments)
    assert "secret" not in str(refusal.value)


def test_a_link_to_another_host_is_not_followed_and_netrc_does_not_replace_the_token(
    tmp_path, monkeypatch
):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    strays, asked = [], []

    def answer(path, headers, body):
        asked.append((path, headers["Authorization"]))
        following = None if "cursor" in path else f"{other}/api/v1/runs?cursor=2"
        return 200, json.dumps({"results": [len(asked)], "next": following}).encode()

    with serving(lambda *sent: (strays.append(sent), (200, b"{}"))[1]) as other:
        with serving(answer) as url:
            reached = server.Server(url, "mine")
            reached._session.trust_env = True  # As for a server that is not on loopback.
            monkeypatch.setenv("no_proxy", "127.0.0.1")
            assert list(reached.each("runs")) == [1, 2]
        with (
            serving(lambda *_: (307, b""), {"Location": f"{other}/api/v1/runs"}) as url,
            pytest.raises(Refused, match=f"redirects to {other}"),
        ):
            server.Server(url, "mine").call("GET", "runs")
    assert (strays, asked[1]) == ([], ("/api/v1/runs?cursor=2", "Bearer mine"))


def test_a_rate_limit_is_waited_out_and_the_body_is_sent_again(rlweb, settings, monkeypatch):
    pk, pauses = stored_run().pk, []
    settings.REQUESTS_PER_MINUTE = 1

    def sleep(seconds):
        pauses.append(seconds)
        cache.clear()

    monkeypatch.setattr(server, "time", SimpleNamespace(monotonic=lambda: 0, sleep=sleep))
    rlweb.run(pk)
    assert rlweb.server.call("PATCH", f"runs/{pk}", {"notes": "late"})["notes"] == "late"
    assert [0 < pause <= 60 for pause in pauses] == [True]
    monkeypatch.setattr(server, "RATE_LIMIT_PATIENCE_S", 0)
    with pytest.raises(Refused, match="The limit is 1 requests a minute"):
        rlweb.run(pk)


@pytest.mark.parametrize("headers", [{"Content-Length": "100"}, {}])
def test_a_reply_that_breaks_off_or_is_not_rlwebs_is_no_answer(headers):
    with serving(lambda *_: (200, b"<html>"), headers) as url, pytest.raises(NoAnswer):
        server.Server(url, "mine").call("GET", "runs")
