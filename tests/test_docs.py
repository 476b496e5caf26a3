"""The docs against the product."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import get_commands, load_command_class

from rlweb.__main__ import CLIENT_COMMANDS, USAGE
from rlweb.alerts.kinds import KINDS
from rlweb.urls import rest
from tests.files import write_files
from tests.imports.test_importing import lines, result
from tests.installation import ROOT, Installation
from trainer.command import build_parser
from trainer.diagnostics.names import STATISTICS
from trainer.scripts import context
from trainer.spec.blocks.registry import KEYS

PAGES = {path: path.read_text() for path in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]}
EVERYTHING = "\n".join(PAGES.values())
COMMANDS = [name for name, app in get_commands().items() if app == "rlweb.stack"]
COMMANDS += CLIENT_COMMANDS
NOT_RUN = {
    "bin/test": "It is what runs these tests.",
    "pip install": "bin/test --full installs those extras.",
    "docker compose": "It needs a Docker engine.",
    "--host 0.0.0.0": "tests/faults/test_remote.py has such hosts, away from any real network.",
}


def blocks(text):
    return re.findall(r"(?ms)^```sh\n(.*?)^```", text)


def parser_of(name):
    if name in CLIENT_COMMANDS:
        return build_parser()._subparsers._group_actions[0].choices[name]
    return load_command_class(get_commands()[name], name).create_parser("rlweb", name)


def test_every_setting_is_documented():
    source = "".join(
        path.read_text() for top in ("rlweb", "trainer") for path in (ROOT / top).rglob("*.py")
    )
    read = set(re.findall(r"\bRLWEB_[A-Z_]*[A-Z]", source))
    read -= {context.VARIABLE, context.IN_TRIAL}  # A script's job sets them for its own processes.
    table = PAGES[ROOT / "docs/operating.md"].partition("## Settings")[2].partition("\n## ")[0]
    assert read == set(re.findall(r"`(RLWEB_\w+)`", table))


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    (row,) = {
        line
        for line in PAGES[ROOT / "docs/rest.md"].splitlines()
        if re.search(rf"^\|[^|]*`{name}\b(?! SPEC --(check|test-setup))", line)
    }
    options = set(re.findall(r"\[(--[\w-]+)", parser_of(name).format_usage()))
    elsewhere = {"--json", "--check", "--test-setup", "--skip-checks"}
    assert {each for each in options if each not in row} <= elsewhere
    assert f"\n  {name} " in USAGE


def test_every_block_of_a_spec_is_documented():
    assert [key for key in KEYS if not re.search(rf"`{key}[`.:]|\n{key}:", EVERYTHING)] == []


def test_every_rest_route_is_documented():
    last_words = {re.sub(r"/?<.*?>", "", str(route.pattern)).split("/")[-1] for route in rest}
    public = {word for word in last_words if not any(f"ingest/{word}" in str(r) for r in rest)}
    assert {
        word for word in public - {"ingest"} if word not in PAGES[ROOT / "docs/rest.md"]
    } == set()


def test_every_kind_of_finding_and_every_statistic_is_documented():
    listed = re.findall(r"(?m)^\| `(?!kind`)([\w-]+)` \|", PAGES[ROOT / "docs/diagnosis.md"])
    assert sorted(listed) == sorted([*(kind.name for kind in KINDS), *STATISTICS])


def test_every_command_in_the_docs_has_arguments_that_exist():
    shown = re.findall(
        r"(?:\brlweb |bin/start)([^\n#>)<]*)", re.sub("#.*", "", "".join(blocks(EVERYTHING)))
    )
    assert len(shown) > 15
    known = {*get_commands(), *CLIENT_COMMANDS}
    for line in shown:
        words = shlex.split(line.replace("$RUN", "1").partition(" -- ")[0])
        name, *arguments = words if words and words[0] in known else ["up", *words]
        assert parser_of(name).parse_known_args(arguments)[1] == [], line


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(path, ""))
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, (page, target, anchor)


@pytest.mark.ray
@pytest.mark.full
def test_the_commands_of_each_page_run(tmp_path):
    old = '{"env": "CartPole-v1", "num_sgd_iter": 3}'
    write_files(tmp_path, {"ray_results/PPO_a/result.json": lines(result(1)), "params.json": old})
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".venv").symlink_to(sys.prefix)
    with Installation(tmp_path) as rlweb:
        rlweb.start()
        lab = "from rlweb.accounts.models import Project; Project.objects.create(name='lab')"
        assert rlweb.command("shell", "--command", lab).returncode == 0
        place = {"HOME": str(tmp_path), "RLWEB_DATA_DIR": str(rlweb.data), "no_proxy": "127.0.0.1"}
        place["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        for page, text in PAGES.items():
            script = "".join(
                each for each in blocks(text) if not any(map(each.__contains__, NOT_RUN))
            )
            script = script.replace("http://127.0.0.1:8000", rlweb.url).replace("curl ", "curl -f ")
            done = subprocess.run(
                ["bash", "-euc", script],
                cwd=tmp_path,
                env=os.environ | place,
                capture_output=True,
                text=True,
                timeout=600,
            )
            assert done.returncode == 0, (page.name, done.stderr[-2000:])
        (sweep,) = rlweb.api("GET", "sweeps").json()["results"]
        ranked = rlweb.api("GET", f"sweeps/{sweep['id']}").json()["leaderboard"]
        assert [each["values"]["training.lr"] for each in ranked] == [0.003, 1e-6]
    assert "return_mean" in (tmp_path / "metrics.csv").read_text()
    assert "num_epochs: 3" in (tmp_path / "spec.yaml").read_text()
    assert (tmp_path / "restored/rlweb.sqlite3").exists()
