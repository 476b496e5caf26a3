"""Keeps a small data folder of this version, what REST says of it, and the schema.

Run `python -m tests.releases.keep NAME` once for each release. What it writes is never edited.
"""

import hashlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import django

from tests.files import zipped
from tests.installation import ENDED, ROOT, Installation, wait_for

PEOPLE = """
lab = Project.objects.create(name="lab", cpu_limit=2)
Membership.objects.create(project=lab, user=User.objects.create_user("viewer"), role="viewer")
SavedView.objects.create(project=lab, name="finished", page="runs", query="state=finished")
Webhook.objects.create(name="quiet", url="http://127.0.0.1:1", project=lab, on_finished=False)
"""
OLD = '{"training_iteration": %d, "episode_reward_mean": %r, "timesteps_total": %d}\n'
OF_A_RUN = (
    *("", "/metrics", "/episodes?format=csv", "/checkpoints", "/matchups", "/spec"),
    *("/media", "/files"),
)
REPORT = """Ünïcode, **and** <this>.

```rlweb chart
run: {run}
metric: return_mean
```

```rlweb leaderboard
sweep: {sweep}
```

```rlweb media
run: {logger}
name: added
kind: image
```
"""


def fill(rlweb):
    """Returns the routes that give it all back."""

    from tests.builders import RELAY, RELAY_RULES, tiny  # Once Django is set up.
    from tests.media.builders import logging_code
    from tests.outputs.builders import writing_spec

    def post(route, **body):
        (reply := rlweb.api("POST", route, **body)).raise_for_status()
        return reply.json()

    rlweb.command("shell", "-c", PEOPLE).check_returncode()
    post(
        "packages/hooks",
        data=zipped({"hooks.py": "def on_train_result(**_):\n    print('seen')\n"}),
    )
    own = {"code": {"package": "hooks", "callbacks": ["hooks.on_train_result"]}}
    run = rlweb.train(tiny(RELAY, top={"mapping": RELAY_RULES, **own}))
    rlweb.api("PATCH", f"runs/{run['id']}", json={"tags": ["kept"], "notes": "Ünïcode, <too>"})
    saved = f"checkpoints/{run['checkpoints'][0]['id']}"
    played, recorded = (
        rlweb.job(f"{saved}/{use}", episodes=1) for use in ("evaluations", "recordings")
    )
    exported = rlweb.job(f"{saved}/exports", module="steady")
    rlweb.wait(post(f"runs/{run['id']}/fork", json={})["id"])
    sweep = post("sweeps?project=lab", json=tiny(top={"seeds": 2}))
    post("presets", json=tiny())
    post(
        "imports",
        data=zipped(
            {"PPO_old/result.json": "".join(OLD % (n, n / 7, 10 * n) for n in range(1, 400))}
        ),
    )
    wait_for(
        lambda: rlweb.api("GET", f"sweeps/{sweep['id']}").json()["state"] in ENDED, "the sweep"
    )
    logger = rlweb.train(tiny(top={"code": logging_code(rlweb)}))
    rlweb.train(writing_spec(rlweb))
    corridor = ROOT / "examples/corridor"
    script = (corridor / "train.py", "--code", corridor, "--wait", "--", "--iterations", 1)
    rlweb.command("run", *script).check_returncode()
    text = REPORT.format(run=run["id"], sweep=sweep["id"], logger=logger["id"])
    live, frozen = (post("reports", json={"title": title, "text": text}) for title in "ab")
    post(f"reports/{frozen['id']}/freeze")
    layout = {"x": "iteration", "smooth": 0.5, "panels": [{"key": "Return", "pinned": True}]}
    rlweb.api("PUT", "layout", json=layout).raise_for_status()
    runs = [each["id"] for each in rlweb.api("GET", "runs").json()["results"]]
    return [
        *(f"runs/{pk}{part}" for pk in runs for part in OF_A_RUN),
        *(
            f"evaluations/{played['id']}",
            f"recordings/{recorded['id']}",
            f"exports/{exported['id']}",
        ),
        *(f"sweeps/{sweep['id']}", "presets", "packages/hooks", "projects"),
        *(f"reports/{live['id']}", f"reports/{frozen['id']}", "scripts", "layout"),
    ]


def digests_of(rlweb, replies):
    """Returns the SHA-256 of what each logged item and each written file downloads as."""
    lists = (reply for route, reply in replies.items() if route.endswith(("/media", "/files")))
    paths = [urlsplit(each["url"]).path for reply in lists for each in reply.json()]
    return {
        path: hashlib.sha256(rlweb.session.get(rlweb.url + path).content).hexdigest()
        for path in paths
    }


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    (target := Path(__file__).with_name(sys.argv[1])).mkdir()
    with tempfile.TemporaryDirectory() as folder:
        with Installation(Path(folder)) as rlweb:
            routes = fill(rlweb.start())
            host = {"Host": "localhost"}  # Some replies hold addresses, and the port changes.
            replies = {route: rlweb.api("GET", route, headers=host) for route in routes}
            digests = digests_of(rlweb, replies)
            schema = rlweb.api("GET", "schema?format=json").json()
        said = {
            route: reply.json() if "json" in reply.headers["Content-Type"] else reply.text
            for route, reply in replies.items()
        }
        with closing(sqlite3.connect(rlweb.data / "rlweb.sqlite3")) as database:
            with database:  # Python's warnings name the paths of whoever runs this.
                database.execute("DELETE FROM runs_logchunk WHERE text LIKE '%.py:%'")
            database.execute("VACUUM")
            tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
            rows = {
                name: database.execute(f"SELECT count(*) FROM {name}").fetchone()[0]
                for (name,) in tables.fetchall()
            }
        for passing in ("logs", "static"):
            shutil.rmtree(rlweb.data / passing)
        shutil.make_archive(str(target / "data"), "xztar", rlweb.data)
    kept = {"token": rlweb.token, "rows": rows, "replies": said, "digests": digests}
    (target / "contents.json").write_text(json.dumps(kept) + "\n")
    (target / "schema.json").write_text(json.dumps(schema, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
