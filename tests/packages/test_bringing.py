"""From a zip or a folder to a pinned run, through pages and routes."""

import io
import zipfile

import pytest
from django.conf import settings
from django.contrib.auth.models import Permission
from django.core.files.uploadedfile import SimpleUploadedFile

from rlweb.packages import shipping
from rlweb.packages.models import Package, Snapshot
from rlweb.runs.models import Run
from tests.builders import iteration, report, spec
from tests.files import write_files, zipped
from tests.forms import sent_by
from tests.markup import condensed
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")

FILES = {
    "maze.py": "import gymnasium\nclass Maze(gymnasium.Env):\n    reward = 1  # <b>\n",
    "hooks.py": "class Log(RLlibCallback): ...",
    "spec.yaml": "algorithm: PPO\nconfig: {environment: {env: 'code:maze.Maze'}}",
}
EDITED = FILES | {"maze.py": FILES["maze.py"].replace("= 1", "= 2")}
OWN = spec(env="code:maze.Maze", top={"code": {"package": "maze", "callbacks": ["hooks.Log"]}})


def bring(client, files, name="maze"):
    return client.post(f"/api/v1/packages/{name}", zipped(files), "application/zip")


def launch(client, data=OWN):
    response = client.post("/api/v1/runs", data, "application/json")
    assert response.status_code == 201, response.text
    return Run.objects.get(pk=response.json()["id"])


def upload(client, content, file="maze (2).zip", name=""):
    sent = {"upload-archive": SimpleUploadedFile(file, content), "upload-name": name}
    return client.post("/code", sent, follow=True)


def test_content_is_stored_once_and_what_was_brought_last_is_the_latest(signed_in):
    def stored():
        return len(list(settings.DATA_DIR.glob("code/*/*")))

    files, before = {"a.py": "once = 1", "b.py": "once = 2"}, stored()
    first = bring(signed_in, files).json()["package"]
    second = bring(signed_in, files | {"b.py": "once = 3"}).json()["package"]
    assert signed_in.get("/api/v1/packages").json()["results"][0]["latest"] == second
    assert bring(signed_in, files).json()["package"] == first
    assert signed_in.get("/api/v1/packages/maze").json()["package"] == first
    assert signed_in.post(f"/api/v1/packages/{second}").json()["package"] == second
    assert signed_in.post("/api/v1/packages/maze@0000000").status_code == 404
    assert (Snapshot.objects.count(), stored() - before) == (2, 3)


def test_a_run_pins_its_snapshot_and_its_clone_keeps_it(signed_in):
    pin = bring(signed_in, FILES).json()["package"]
    old = launch(signed_in)
    bring(signed_in, EDITED)
    new = launch(signed_in)
    assert old.spec["code"]["package"] == pin != new.spec["code"]["package"]
    assert "maze.py" in signed_in.get(f"/runs/{old.pk}/config").text

    editor = signed_in.get(f"/runs/new/edit?run={old.pk}").text
    assert "This is an earlier snapshot" in editor
    signed_in.post("/runs/new/edit", sent_by(editor) | {"launch": ""})
    clone = Run.objects.latest("pk")
    assert (clone.snapshot, clone.spec) == (old.snapshot, old.spec)
    assert clone not in (old, new)

    diff = signed_in.get(f"/diff?a=run-{old.pk}&b=run-{new.pk}").text
    assert '<span class="removed">-    reward = 1  # &lt;b&gt;</span>' in diff
    assert '<span class="added">+    reward = 2' in diff
    assert "hooks.py" not in diff


def test_a_registered_folder_is_read_at_each_launch(signed_in, tmp_path):
    folder = write_files(tmp_path / "maze", FILES)
    signed_in.post("/code", {"register": "", "register-folder": str(folder)})
    first = launch(signed_in)
    write_files(folder, EDITED)
    assert launch(signed_in).snapshot != first.snapshot
    folder.rename(tmp_path / "moved")
    refused = signed_in.post("/api/v1/runs", OWN, "application/json").json()
    assert "No such file or directory" in refused["errors"]["code.package"][0]
    assert launch(signed_in, first.spec).snapshot == first.snapshot


def test_bringing_code_is_a_permission_and_launching_it_is_not(client, admin, member, tmp_path):
    client.force_login(admin)
    pin = bring(client, FILES).json()["package"]
    client.force_login(member)
    refused = bring(client, EDITED)
    assert (refused.status_code, "may not bring code" in refused.json()["detail"]) == (403, True)
    assert client.post(f"/api/v1/packages/{pin}").status_code == 403
    assert upload(client, zipped(EDITED)).status_code == 403
    assert "ask an administrator" in client.get("/code").text
    assert launch(client).owner == member

    member.user_permissions.add(Permission.objects.get(codename="bring_code"))
    assert bring(client, EDITED).status_code == 201
    folder = {"register": "", "register-folder": str(write_files(tmp_path, FILES))}
    assert client.post("/code", folder).status_code == 403


def test_an_upload_leads_to_its_files_and_to_its_spec_in_the_editor(signed_in):
    page = upload(signed_in, zipped(FILES))
    assert page.redirect_chain == [("/code/maze", 302)]
    assert "New run from spec.yaml" in page.text
    assert "reward = 1  # &lt;b&gt;" in signed_in.get("/code/maze?file=maze.py").text
    assert signed_in.get("/code/maze?file=../secret").status_code == 404
    editor = signed_in.get("/runs/new/edit?package=maze&file=spec.yaml").text
    assert sent_by(editor)["code.package"] == ["maze"]
    assert '<datalist id="own-callback"><option value="hooks.Log">' in condensed(editor)
    assert '<datalist id="env-ids"><option value="code:maze.Maze">' in condensed(editor)
    archive = zipfile.ZipFile(io.BytesIO(signed_in.get("/code/maze/zip").content))
    assert archive.read("maze.py").decode() == FILES["maze.py"]


def test_a_refused_upload_says_why_and_keeps_the_name(signed_in):
    page = upload(signed_in, zipped(FILES | {"../up.py": ""}), name="typed")
    assert "../up.py is a path outside" in page.text
    assert sent_by(page.text)["upload-name"] == ["typed"]
    assert not Package.objects.exists()


def test_names_and_arguments_pass_through_the_forms_unchanged(signed_in):
    bring(signed_in, FILES | {"nets.py": "class Net(RLModule): ..."})
    code = {
        "package": "maze",
        "module": {"name": "nets.Net", "args": {"sizes": [1, 2], "text": "a: b"}},
        "callbacks": ["hooks.Log", {"name": "hooks.Log", "args": {"every": 2}}],
        "modules": {"default_policy": {"module": "nets.Net", "model_config": {"width": 3}}},
    }
    run = launch(signed_in, spec(top={"code": code}, rl_module={"model_config": {"free": [1]}}))
    editor = signed_in.get(f"/runs/new/edit?run={run.pk}").text
    signed_in.post("/runs/new/edit", sent_by(editor) | {"launch": ""})
    assert [each.spec for each in Run.objects.all()] == [run.spec] * 2


def test_what_the_users_code_logs_is_charted_unasked(signed_in):
    bring(signed_in, FILES)
    logged = {"env_runners/wins": 1, "stage": 2, "env_runners/num_episodes": 3, "timers/x": 4}
    run = report(launch(signed_in), iteration(1, logged))
    panels = signed_in.get(f"/runs/{run.pk}/charts").json()["panels"]
    assert [each["title"] for each in panels] == ["stage", "env_runners/wins"]


def test_the_editor_knows_the_agents_once_a_job_has_seen_them(signed_in):
    bring(signed_in, FILES)
    space = {"type": "Box", "low": 0, "high": 1, "shape": [2], "dtype": "float32"}
    agent = {"name": "car", "observation_space": space, "action_space": space, "has_mask": False}
    report(launch(signed_in), events.AgentsSeen(agents=[agent]))
    assert "plays each agent (car)" in signed_in.post("/api/v1/plan", OWN, "application/json").text
    as_dqn = signed_in.post("/api/v1/plan", OWN | {"algorithm": "DQN"}, "application/json")
    assert "DQN needs Discrete actions" in as_dqn.text
    bring(signed_in, EDITED)
    assert signed_in.post("/api/v1/plan", OWN, "application/json").status_code == 200


def test_a_job_does_not_get_a_file_that_would_hide_its_own(signed_in):
    bring(signed_in, FILES | {"trainer.py": "raise SystemExit"})
    archive = zipfile.ZipFile(io.BytesIO(shipping.archive(Snapshot.objects.get())))
    assert sorted(archive.namelist()) == sorted(FILES)


def test_a_package_is_deleted_only_once_no_run_pins_it(
    signed_in, django_capture_on_commit_callbacks
):
    bring(signed_in, FILES)
    run, url = launch(signed_in), f"/admin/packages/package/{Package.objects.get().pk}/delete/"
    assert "protected related objects" in signed_in.post(url, {"post": "yes"}).text
    run.delete()
    with django_capture_on_commit_callbacks(execute=True):
        signed_in.post(url, {"post": "yes"})
    assert not Package.objects.exists()
    assert not list(settings.DATA_DIR.glob("code/*/*"))
