"""Every main page, light and dark, wide and narrow. The `page` fixture watches the console."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builders import RELAY, RELAY_RULES, tiny
from tests.files import zipped
from tests.installation import ENDED, wait_for
from tests.media.builders import logging_code
from tests.outputs.builders import writing_spec

pytestmark = [pytest.mark.needs("redis-server", "chromium", "npm"), pytest.mark.full]

AXE = "axe-core@4.14.1"
HOSTILE = '<img src=x onerror=alert(1)><a href="//x">=1+1'


@pytest.fixture(scope="module")
def axe():
    folder = Path(sys.prefix, AXE)
    if not (script := folder / "node_modules/axe-core/axe.min.js").exists():
        install = [shutil.which("npm"), "install", "--ignore-scripts", "--prefix", folder, AXE]
        subprocess.run(install, check=True, capture_output=True)
    return script.read_text()


@pytest.fixture(scope="module")
def paths(installation):
    rlweb = installation
    run = rlweb.train(tiny(RELAY, top={"mapping": RELAY_RULES, "name": HOSTILE}))
    pk, saved = run["id"], run["checkpoints"][0]["id"]
    for use in ("evaluations", "recordings"):
        rlweb.job(f"checkpoints/{saved}/{use}", episodes=1)
    broken = zipped({"broken.py": "def on_train_result(**_):\n    raise ValueError('<b>no</b>')\n"})
    rlweb.api("POST", "packages/broken", data=broken)
    failed = rlweb.launch(
        tiny(top={"code": {"package": "broken", "callbacks": ["broken.on_train_result"]}})
    )
    logging = rlweb.train(tiny(top={"code": logging_code(rlweb), "name": HOSTILE}))["id"]
    spoilt = tiny("Pendulum-v1", stop={"iterations": 6}, top={"name": HOSTILE})
    clipped = rlweb.api("POST", f"runs/{pk}/fork", json={"weights": "fresh", "spec": spoilt}).json()
    assert rlweb.wait(clipped["id"])["state"] == "finished"
    data = tiny(stop={"iterations": 1})
    data["config"]["training"]["lr"] = {"grid_search": [0.01, 0.001]}
    sweep = rlweb.api("POST", "sweeps", json=data).json()
    wait_for(
        lambda: rlweb.api("GET", f"sweeps/{sweep['id']}").json()["state"] in ENDED, "the sweep"
    )
    assert rlweb.wait(failed)["state"] == "failed"
    (replay,) = rlweb.api("GET", f"runs/{pk}/recordings").json()["results"][0]["episodes"]
    seeds = f"q: sweep={sweep['id']}"
    blocks = dict.fromkeys(("chart", "matchups", "ratings"), f"run: {pk}")
    blocks |= {"comparison": seeds, "verdict": seeds, "leaderboard": f"sweep: {sweep['id']}"}
    blocks |= {"replay": f"replay: {replay['id']}", "mistyped": HOSTILE}
    text = f"# {HOSTILE}\n\n[A link](/) and `code`\n\n| a |\n|-|\n| 1 |\n\n"
    rlweb.api("PATCH", f"runs/{pk}", json={"notes": text})
    text += "\n\n".join(f"```rlweb {kind}\n{body}\n```" for kind, body in blocks.items())
    report = rlweb.api("POST", "reports", json={"title": HOSTILE, "text": text}).json()["id"]
    wrote = rlweb.train(writing_spec(rlweb))["id"]
    files = rlweb.api("GET", f"runs/{wrote}/files").json()
    return [
        *(f"/runs/{wrote}/files?file={file['id']}" for file in files[:3]),
        *(f"/runs/{pk}/files", f"/runs/{wrote}/files?q=nothing"),
        *("/reports", f"/reports/{report}", f"/reports/{report}/edit"),
        f"/reports/add?kind=chart&query=run%3D{pk}",
        *(
            "/",
            "/runs/new",
            "/runs/new/edit?preset=ppo-tag",
            "/runs/new/edit?tab=yaml",
            "/runs/import",
        ),
        *(f"/runs/{pk}{tab}" for tab in ("", "/episodes", "/matchups", "/replays", "/resume")),
        *(f"/runs/{pk}/{tab}" for tab in ("change", "checkpoints", "config", "log", "log?q=a")),
        f"/runs/{pk}?q=return",
        *(f"/runs/{pk}/media", f"/runs/{logging}/media", f"/compare/media?run={logging}"),
        *(f"/runs/{pk}/diagnosis", f"/runs/{clipped['id']}/diagnosis"),
        *(f"/runs/{failed}", f"/runs/{sweep['runs'][0]}", f"/checkpoints/{saved}"),
        *(f"/episodes/{rlweb.episodes(pk)[0]['id']}", f"/diff?a=run-{pk}&b=run-{failed}"),
        *("/sweeps", f"/sweeps/{sweep['id']}", f"/compare?run={pk}&run={sweep['runs'][0]}"),
        f"/compare?q=sweep%3D{sweep['id']}&group=training.lr",
        *("/code", "/code/broken?file=broken.py", "/cluster", "/health", "/account", "/projects"),
        *("/projects/1", "/sign-in", "/admin/", "/admin/runs/run/", "/admin/disk/"),
    ]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1360), ("dark", 390)])
def test_no_page_has_a_serious_violation_or_runs_off_the_screen(page, axe, paths, scheme, width):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 900})
    faults = []
    for path in paths:
        page.goto(path, wait_until="networkidle")
        page.evaluate(axe)
        faults += [
            f"{path}: {each['id']}: {[node['html'][:160] for node in each['nodes'][:2]]}"
            for each in page.evaluate("axe.run()")["violations"]
            if each["impact"] in ("serious", "critical")
        ]
        if page.evaluate("document.documentElement.scrollWidth") > width:
            faults.append(f"{path} is wider than the screen")
        if page.locator('img[src="x"], a[*|href="//x"]').count():
            faults.append(f"{path} takes a name for HTML")
    assert not faults, "\n".join(faults)
