"""Each stated limit, past its bound, on a real server that has little memory and little time."""

import http.client
import io
import json
import resource
import zipfile
from urllib.parse import urlsplit

import pytest

from tests.builders import iteration, spec
from tests.files import zipped
from tests.installation import Installation
from tests.reporting import Script, session_with

pytestmark = [pytest.mark.ray, pytest.mark.stress]
SECONDS, SPARE_BYTES, RATE = 10, 400 * 2**20, 150


@pytest.fixture(scope="module")
def rlweb(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("limits")) as rlweb:
        rlweb.environment["RLWEB_REQUESTS_PER_MINUTE"] = str(RATE)
        rlweb.start().api("POST", "plan", json=spec())  # It imports RLlib.
        web = rlweb.processes("gunicorn")[-1]
        most = web.memory_info().data + SPARE_BYTES
        web.rlimit(resource.RLIMIT_DATA, (most, most))
        yield rlweb
        assert web.is_running()


def bomb(name, declared=None):
    """A zip of 200 MB of zeros, which may claim to be more."""
    with zipfile.ZipFile(written := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open(name, "w") as file:
            for _ in range(200):
                file.write(b"0" * 2**20)
        if declared:
            archive.getinfo(name).file_size = declared
    return written.getvalue()


def laughs():
    levels = (f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12))
    return "\n".join(["a0: &a0 [x]", *levels])


TOKEN_OF_ANOTHER = """
from rlweb.accounts.services import issue_token
print(issue_token(Token(user=User.objects.create_user("eager"), name="script")))
"""
GRID = {name: {"grid_search": list(range(1, 101))} for name in ("num_epochs", "minibatch_size")}
PAST_THE_BOUND = {
    "a spec's size": ("runs", lambda: "#" * 300_000, "256"),
    "nesting": ("runs", lambda: "[" * 100_000, "nested"),
    "nesting in YAML": ("plan", lambda: "a: " + "{a: " * 5000 + "}" * 5000, "nested"),
    "aliases": ("convert", laughs, "20,000"),
    "a sweep's configurations": ("sweeps", lambda: json.dumps(spec(training=GRID)), "200"),
    "a sweep's runs": ("sweeps", lambda: json.dumps(spec(top={"seeds": 10**9})), "1,000"),
    "a package, unpacked": ("packages/p", lambda: bomb("a.py"), "90"),
    "a package's files": (
        "packages/p",
        lambda: zipped({f"{n}.py": b"" for n in range(10_001)}),
        "10,000",
    ),
    "a path out of a package": ("packages/p", lambda: zipped({"../a.py": b""}), "../a.py"),
    "results, unpacked": ("imports", lambda: bomb("result.json", 21 * 2**30), "20 GB"),
    "a line of results": ("imports", lambda: bomb("result.json"), "64 MB"),
    "a trial's metrics": (
        "imports",
        lambda: zipped(
            {
                "result.json": json.dumps(
                    {"training_iteration": 1} | dict.fromkeys(map(str, range(10_001)), 0)
                )
            }
        ),
        "10,000 metrics",
    ),
}


@pytest.mark.parametrize("limit", PAST_THE_BOUND)
def test_it_is_refused_quickly_by_name(rlweb, limit):
    route, body, words = PAST_THE_BOUND[limit]
    reply = rlweb.session.post(f"{rlweb.url}/api/v1/{route}", body(), timeout=SECONDS)
    assert reply.status_code == 400 or reply.json()["runs"] == []
    assert words in reply.text


@pytest.mark.parametrize(
    ("path", "megabytes"),
    [
        ("/api/v1/ingest", 16),
        ("/sign-in", 16),
        ("/api/v1/packages/p", 101),
        ("/code", 101),
        ("/api/v1/imports", 1025),
    ],
)
def test_a_large_body_is_refused_before_it_is_sent(rlweb, path, megabytes):
    connection = http.client.HTTPConnection(urlsplit(rlweb.url).netloc, timeout=SECONDS)
    connection.request("POST", path, headers={"Content-Length": str(megabytes * 2**20 + 1)})
    reply = connection.getresponse()
    assert (reply.status, f"{megabytes:,} MB" in reply.read().decode()) == (413, True)


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ("run=1&" * 501, 400, "500"),
        ("run=1&" * 51 + "points=100000", 400, "5,000,000"),
        ("q=" + "x" * 9000, 414, "too large"),
    ],
    ids=["runs", "points", "length"],
)
def test_a_long_query_is_refused(rlweb, query, status, words):
    reply = rlweb.session.get(f"{rlweb.url}/api/v1/series?metric=a&{query}", timeout=SECONDS)
    assert (reply.status_code, words in reply.text) == (status, True)


def test_a_run_keeps_ten_thousand_metrics_and_says_so(rlweb):
    script = Script(rlweb, "wide")
    script.send(iteration(1, dict.fromkeys(map(str, range(50_000)), 1.0)))
    (row,) = rlweb.metrics(script.run)
    assert sum(map(str.isdecimal, row)) == 10_000
    browser = session_with("")
    browser.get(rlweb.link)
    assert "10,000" in browser.get(f"{rlweb.url}/runs/{script.run}/log.txt").text


def test_too_many_requests_are_refused_and_others_are_still_served(rlweb):
    eager = session_with(rlweb.command("shell", "-v0", "-c", TOKEN_OF_ANOTHER).stdout.strip())
    replies = [eager.get(f"{rlweb.url}/api/v1/projects", timeout=SECONDS) for _ in range(RATE + 1)]
    assert [each.status_code for each in replies] == [200] * RATE + [429]
    assert (
        f"{RATE} requests a minute" in replies[-1].text,
        int(replies[-1].headers["Retry-After"]) <= 60,
    ) == (True, True)
    assert rlweb.api("GET", "projects").ok
