"""Each release's data opens whole, and programs written against its REST keep working."""

import copy
import json
import shutil
import tomllib
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.installation import ROOT, Installation
from tests.releases.breaks import breaks

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/contents.json"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
READER = """
import hashlib, json, sys
from django.conf import settings
from django.db import connection
from django.test import Client
from rlweb.stack import preparation

preparation.migrate()
kept, said = json.load(sys.stdin), {}
client = Client(headers={"Authorization": "Bearer " + kept["token"], "Host": "localhost"})
for route in kept["replies"]:
    reply = client.get("/api/v1/" + route)
    text = reply.getvalue().decode()
    said[route] = json.loads(text) if "json" in reply["Content-Type"] else text
digests = {
    url: hashlib.sha256(client.get(url).getvalue()).hexdigest() for url in kept.get("digests", ())
}
with connection.cursor() as cursor:
    tables = connection.introspection.table_names()
    rows = {name: cursor.execute(f"SELECT count(*) FROM {name}").fetchone()[0] for name in tables}
client.force_login(User.objects.get(username="admin"))
pages = ["/", "/account", "/admin/disk/", "/admin/accounts/action/", "/code/hooks/zip"]
for model in (Run, Checkpoint, Sweep, Project, SavedView, Script, Report):
    pages += [each.get_absolute_url() for each in model.objects.all()]
tabs = ("diagnosis", "media", "checkpoints", "config")
pages += [f"/runs/{each.pk}/{tab}" for each in Run.objects.all() for tab in tabs]
pages += [f"/reports/{each.pk}/download" for each in Report.objects.all()]
pages += [f"/api/v1/checkpoints/{each.pk}/file" for each in Checkpoint.objects.all()]
pages += [f"/api/v1/exports/{each.job_id}/file" for each in OnnxModel.objects.all()]
pages += [f"/api/v1/replays/{each.pk}/trace" for each in Replay.objects.all()]
print(json.dumps([said, digests, rows, {page: client.get(page).status_code for page in pages}]))
"""
NOT_THE_USERS = (
    "django_",
    "sqlite_",
    "auth_permission",
    "metrics_row",
    "metrics_block",
    "metrics_chunk",
    "runs_settingvalue",
)
"""Tables whose rows may come and go. The points are compared through the exports."""


def opened(release, folder):
    rlweb = Installation(folder)
    shutil.unpack_archive(release / "data.tar.xz", rlweb.data)
    return rlweb


def cut_to(old, new):
    """`new`, less the keys that it has gained."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: cut_to(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(cut_to, old, new))
    return new


def test_this_version_is_kept():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert project["version"] in [release.name for release in RELEASES]


@each_release
def test_its_data_folder_opens_whole(release, tmp_path):
    kept = json.loads(text := (release / "contents.json").read_text())
    done = opened(release, tmp_path).command("shell", "-v0", "-c", READER, input=text)
    assert done.returncode == 0, done.stderr
    said, digests, rows, pages = json.loads(done.stdout)
    assert cut_to(kept["replies"], said) == kept["replies"]
    assert digests == kept.get("digests", {})
    counts = {name: n for name, n in kept["rows"].items() if not name.startswith(NOT_THE_USERS)}
    if release.name == "0.1.0":
        counts["accounts_membership"] += 1  # The viewer gets the role in Default that all had.
    assert cut_to(counts, rows) == counts
    assert set(pages.values()) == {200}, pages


@pytest.mark.stress
def test_runs_of_the_first_release_are_found_by_what_they_trained_with(tmp_path):
    searches = {"train_batch_size=100": 4, "train_batch_size=4000": 0, "seed=0": 0, "seed>0": 4}
    kept = json.loads((RELEASES[0] / "contents.json").read_text())
    kept["replies"] = [f"runs?q={quote(search)}" for search in searches]
    rlweb = opened(RELEASES[0], tmp_path)
    done = rlweb.command("shell", "-v0", "-c", READER, input=json.dumps(kept))
    found = [len(reply["results"]) for reply in json.loads(done.stdout)[0].values()]
    assert found == list(searches.values())


@pytest.mark.ray
@pytest.mark.stress
@each_release
def test_its_run_trains_on_from_its_checkpoint(release, tmp_path):
    with opened(release, tmp_path) as rlweb:
        before = rlweb.start().run(1)
        assert rlweb.api("POST", "runs/1/resume", json={"stop": {"iterations": 3}}).ok
        run = rlweb.wait(1)
        assert (run["state"], run["jobs"][-1]["start_iteration"]) == ("finished", 2)
        assert run["env_steps"] > before["env_steps"]


@each_release
def test_nothing_in_its_schema_has_been_broken(release, api):
    old = json.loads((release / "schema.json").read_text())
    assert list(breaks(old, api.get("/api/v1/schema?format=json").json())) == []


def runs_query(schema):
    return schema["paths"]["/api/v1/runs"]["get"]["parameters"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda new, parts: new["paths"].pop("/api/v1/series"), "get /api/v1/series is gone"),
        (lambda new, parts: runs_query(new).pop(), "is gone"),
        (lambda new, parts: runs_query(new)[0].update(required=True), "required"),
        (lambda new, parts: parts["Run"]["properties"].pop("seed"), ".seed is gone"),
        (lambda new, parts: parts["Run"]["properties"]["name"].update(nullable=True), "null"),
        (lambda new, parts: parts["Run"]["properties"]["id"].update(type="string"), "type"),
        (lambda new, parts: parts["MoreSeeds"]["properties"]["seeds"].update(maximum=5), "tighter"),
    ],
)
def test_a_break_is_noticed_and_an_addition_is_none(change, words):
    old = json.loads((RELEASES[0] / "schema.json").read_text())
    new = copy.deepcopy(old)
    new["components"]["schemas"]["Run"]["properties"]["more"] = {"type": "string"}
    assert list(breaks(old, new)) == []
    change(new, new["components"]["schemas"])
    assert words in " ".join(breaks(old, new))
