"""Stored files are private, previewed, and kept and removed with their run or script."""

import io
import zipfile

import pydantic
import pytest

from rlweb.accounts.services import digest
from rlweb.artifacts.store import RUNS
from rlweb.files import reading, services
from rlweb.files.models import File
from rlweb.runs.models import Job, Run
from rlweb.runs.services import actions, deletion
from rlweb.scripts.services import actions as scripts
from rlweb.stack import backups
from tests.accounts import world as worlds
from tests.builders import report, spec, start
from tests.outputs.builders import written
from trainer.report import events
from trainer.report.outputs import OutputFile

pytestmark = pytest.mark.usefixtures("two_cpus")


@pytest.fixture
def run(admin):
    return start(actions.launch(admin, spec())[0])


@pytest.fixture
def remove(django_capture_on_commit_callbacks):
    def remove(run):
        with django_capture_on_commit_callbacks(execute=True):
            deletion.delete_all(Run.objects.filter(pk=run.pk))
            deletion.remove_for_good(Run.with_deleted.filter(pk=run.pk))
            while deletion.remove_some():
                pass

    return remove


def test_a_file_is_served_counted_restored_and_removed_with_its_run(
    each_store, run, signed_in, remove
):
    file = written(run.job, "videos/a.mp4", b"0123456789" * 1000)
    report(run, events.Ended(state="finished"))
    address = file.get_absolute_url()
    assert signed_in.get(address, headers={"Range": "bytes=2-4"}).getvalue() == b"234"
    zipped = signed_in.get(f"/api/v1/runs/{run.pk}/files.zip").getvalue()
    assert zipfile.ZipFile(io.BytesIO(zipped)).read("videos/a.mp4") == b"0123456789" * 1000
    assert dict(signed_in.get("/admin/disk/").context["parts"])["Files that runs wrote"] == 10_000
    backups._drop_what_came_after_the_dump()
    deletion.delete_all(Run.objects.filter(pk=run.pk))
    assert signed_in.get(address).status_code == 404
    deletion.restore_all(Run.with_deleted.filter(pk=run.pk))
    assert len(signed_in.get(address).getvalue()) == 10_000
    remove(run)
    assert (list(each_store.files_in(RUNS)), File.objects.count()) == ([], 0)


def test_runs_of_a_script_share_its_folder_and_not_their_own(each_store, client, remove):
    world = worlds.build()
    client.force_login(world.member)
    job, runs = world.script.job, []
    shared = written(job, "summary.txt", b"both")
    for token in ("a", "b"):
        runs.append(start(actions.launch(world.member, spec(), project=world.project)[0]))
        runs[-1].jobs.update(parent=job, token_digest=digest(token))
        written(job, f"{token}.txt", b"own", folder=token * 32, owner=digest(token))
        report(runs[-1], events.Ended(state="finished"))

    def paths(route):
        return {file["path"] for file in client.get(f"/api/v1/{route}/files").json()}

    def stored():
        return len(list(each_store.files_in(str(job.folder))))

    assert paths(f"runs/{runs[0].pk}") == {"summary.txt", "a.txt"}
    assert paths(f"runs/{runs[1].pk}") == {"summary.txt", "b.txt"}
    assert paths(f"scripts/{world.script.pk}") == {"summary.txt"}
    client.force_login(world.outsider)
    assert client.get(shared.get_absolute_url()).status_code == 404
    scripts.stop(world.script, world.member)
    remove(runs[0])
    assert stored() == 2
    remove(runs[1])
    assert (stored(), Job.objects.filter(pk=job.pk).exists()) == (0, False)


def test_a_version_that_is_stored_is_not_wanted_again(run):
    file = written(run.job, "a.txt", b"abc")
    known = OutputFile(
        folder=file.folder, node="", path="a.txt", size=3, modified_ns=file.modified_ns
    )
    assert services.receive(run.job, [known, known.model_copy(update={"modified_ns": 1})]) == [1]


@pytest.mark.parametrize("path", ["", "/etc/a", "../a", "a/../../b", "a//b", "..\\a", "a\0"])
def test_a_path_stays_inside_its_folder(path):
    with pytest.raises(pydantic.ValidationError):
        OutputFile(folder="0" * 32, node="", path=path, size=0, modified_ns=0)


def test_a_preview_follows_the_content_and_is_bounded(run):
    def preview(path, content):
        return reading.preview_of(written(run.job, path, content))

    assert preview("a.csv", '\ufeffa;b\r\n"1;\n2";é\r\n'.encode()).rows == [
        ["a", "b"],
        ["1;\n2", "é"],
    ]
    assert preview("b.tsv", "a\tb".encode("utf-16")).rows == [["a", "b"]]
    wide = preview("c.csv", (b"1," * 99 + b"\n") * 1000)
    assert (len(wide.rows), len(wide.rows[0]), wide.is_partial) == (200, 50, True)
    assert preview("d.csv", b'"' + b"x" * 200_000).kind == "table"
    long = preview("log", "é line\n".encode() * 50_000)
    assert (set(long.text.splitlines()), long.is_partial) == ({"é line"}, True)
    assert preview("page.html", b"<p>").text == "<p>"
    assert preview("weights.pt", bytes(range(256))).kind == "binary"
    assert preview("e.png", b"").kind == "empty"
