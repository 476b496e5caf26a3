"""`trainer` is the light distribution, which supports Python 3.10. `bin/test-310` runs it there."""

import os
import subprocess
import sys

from tests.installation import ROOT


def complaints_under(version, *paths):
    """Only the standard library is read, whose stubs say in which version each name appeared."""
    options = ["--no-site-packages", "--check-untyped-defs"]
    options += ["--config-file=", f"--cache-dir={os.devnull}", f"--python-version={version}"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, *paths], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return {line for line in done.stdout.splitlines() if ": error: " in line}


def test_trainer_uses_nothing_that_came_after_python_310(tmp_path):
    (control := tmp_path / "control.py").write_text("(1).to_bytes(8)\n")
    new = complaints_under("3.10", "trainer", control) - complaints_under(
        "3.11", "trainer", control
    )
    assert [line for line in new if "control.py" not in line] == []
    assert len(new) == 1
