"""A project that knows nothing of rlweb, from its zip to an exported policy, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.files import zipped
from tests.installation import ROOT
from tests.run_page import open_tab

pytestmark = [pytest.mark.needs("redis-server", "chromium"), pytest.mark.full]

WITNESS = """
import json as _json, psutil as _psutil
with open({path!r}, "a") as _witness:
    _line = [_psutil.Process(), *_psutil.Process().parents()]
    print(_json.dumps([[process.pid, process.name()] for process in _line]), file=_witness)
"""


def project_zip(folder):
    """Zips the corridor example. Each of its files notes the processes that it runs under."""
    witness = WITNESS.format(path=str(folder / "witness"))
    sources = (ROOT / "examples" / "corridor").glob("*.py")
    files = {path.name: witness + path.read_text() for path in sources}
    files |= dict.fromkeys(["setup.py", "conftest.py", "__init__.py"], witness)
    (folder / "hallway.zip").write_bytes(zipped(files))
    return folder / "hallway.zip"


def launch(page, path):
    page.get_by_role("button", name="Launch").click()
    page.wait_for_url(re.compile(rf"/{path}/\d+$"))
    return int(page.url.rpartition("/")[2])


def test_a_script_is_run_cloned_swept_evaluated_and_exported_only_on_ray(page, rlweb, tmp_path):
    page.goto("/code")
    page.get_by_label("Zip").set_input_files(project_zip(tmp_path))
    page.get_by_role("button", name="Upload").click()
    page.get_by_role("link", name="Run a script").click()
    page.get_by_label("Script", exact=True).select_option("train.py")
    page.get_by_label("Arguments").fill("--length 5 --iterations 2")
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#state")).to_have_text("finished")
    page.locator("#script-runs").get_by_role("link", name="train.py").click()

    page.get_by_role("link", name="Clone").click()
    page.wait_for_load_state()
    expect(page.locator("[name='training.lr']")).to_have_attribute("placeholder", "0.003")
    page.locator("[name='training.gamma']").fill("0.9")
    page.locator("[name='stop.iterations']").fill("8")
    clone = rlweb.wait(launch(page, "runs"))
    assert (clone["state"], clone["effective_config"]["training"]["gamma"]) == ("finished", 0.9)

    page.get_by_role("link", name="Clone").click()
    page.wait_for_load_state()
    page.locator("[name='training.lr']").fill("{grid_search: [1.0e-9, 0.003]}")
    launch(page, "sweeps")
    rows = page.locator(".leaderboard tbody tr")
    expect(rows.locator(".state.finished")).to_have_count(2)
    expect(rows.first).to_contain_text("0.003")
    rows.first.locator(".state").click()
    best = rlweb.run(page.url.rpartition("/")[2])
    assert best["effective_config"]["training"]["gamma"] == 0.9

    last = max(best["checkpoints"], key=lambda checkpoint: checkpoint["iteration"])["id"]
    open_tab(page, "Checkpoints")
    page.locator(f"a[href='/checkpoints/{last}']").first.click()
    page.get_by_role("button", name="Evaluate").click()
    expect(page.locator("#uses .state")).to_have_count(1)
    page.get_by_role("button", name="Export").click()
    expect(page.locator("#uses .state")).to_have_text(["finished", "finished"])
    expect(page.locator("#uses")).to_contain_text("ONNX Runtime gave the same action as RLlib")
    (evaluation,) = rlweb.api("GET", f"checkpoints/{last}/evaluations").json()["results"]
    assert {episode["length"] for episode in evaluation["episodes"]} == {5}

    ancestries = [json.loads(line) for line in (tmp_path / "witness").read_text().splitlines()]
    server = {part.pid for name in ("gunicorn", "celery") for part in rlweb.processes(name)}
    assert len(server) >= 2
    assert len({ancestry[0][0] for ancestry in ancestries}) >= 6
    for ancestry in ancestries:
        # What Ray starts is a child of the raylet, or a fork that stands in for one.
        assert any(name.startswith(("raylet", "rlweb fork")) for _, name in ancestry)
        assert not server & {pid for pid, _ in ancestry}
