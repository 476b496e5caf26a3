"""rlweb as pip installs it, away from the checkout."""

import ast
import importlib.metadata
import os
import re
import subprocess
import sys
import sysconfig
import tomllib
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.installation import ROOT, Installation, preset


def call(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_the_client_and_the_callback_import_no_django():
    imports = "import sys, trainer.external, trainer.reporter; trainer.external.PolicyClient"
    loaded = call(sys.executable, "-c", f"{imports}; print(*sys.modules)", cwd=ROOT).split()
    assert ("trainer.reporter" in loaded, {"django", "celery", "rlweb"} & set(loaded)) == (
        True,
        set(),
    )


@pytest.mark.ray
@pytest.mark.full
@pytest.mark.needs("git")
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_serves_styled_pages_and_trains_a_preset(tmp_path, source):
    """Its dependencies are those of the tests' own environment, which spares gigabytes."""
    clone, venv = tmp_path / "clone", tmp_path / "venv"
    call("git", "init", clone)
    git = ("git", f"--git-dir={clone}/.git", f"--work-tree={ROOT}")
    call(*git, "add", "--all", cwd=ROOT)
    call(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All")
    wanted = f"git+file://{clone}"
    if source == "wheel":
        call("git", "checkout", ".", cwd=clone)
        call(sys.executable, "-m", "build", clone)
        (wanted,) = clone.glob("dist/*.whl")
    call(sys.executable, "-m", "venv", venv)
    python = venv / "bin/python"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    call(python, "-m", "pip", "install", "--no-deps", wanted, env=environment)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    where = call(
        python, "-c", "import rlweb, trainer; print(rlweb, trainer)", cwd=tmp_path, env=environment
    )
    assert where.count(str(site)) == 2

    with Installation(tmp_path, program=[venv / "bin/rlweb"]) as rlweb:
        rlweb.environment.pop("PYTHONPATH", None)
        rlweb.start().session.get(rlweb.link)
        assert "PPO on CartPole" in rlweb.session.get(f"{rlweb.url}/runs/new").text
        file = site / "rlweb/examples/ppo-cartpole.yaml"
        run = rlweb.run(int(rlweb.command("train", file, "--wait").stdout))
        assert run["return_mean"] >= preset("ppo-cartpole")["stop"]["return"]
        for path in ("/", f"/runs/{run['id']}", "/runs/new/edit", "/admin/", "/api/v1/docs"):
            assets = re.findall(r'"(/static/[^"]+)"', rlweb.session.get(rlweb.url + path).text)
            assert any(each.endswith(".css") for each in assets), path
            assert all(rlweb.session.get(rlweb.url + each).ok for each in assets), path


def test_all_that_is_imported_is_declared():
    """The installs above borrow their dependencies, so they would not miss one."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = [*project["dependencies"], *chain(*project["optional-dependencies"].values())]
    names = {canonicalize_name(Requirement(each).name) for each in declared} | {"rlweb"}
    sources = (
        path.read_text() for top in ("rlweb", "trainer") for path in (ROOT / top).rglob("*.py")
    )
    imported = set()
    for node in chain(*(ast.walk(ast.parse(each)) for each in sources)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module] if hasattr(node, "module") else [n.name for n in node.names]
            imported |= {each.partition(".")[0] for each in modules if each}
    owners = importlib.metadata.packages_distributions()
    undeclared = {
        each
        for each in imported & owners.keys()
        if names.isdisjoint(map(canonicalize_name, owners[each]))
    }
    assert ("django" in imported, undeclared) == (True, set())
