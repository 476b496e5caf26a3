"""A client that waits while its whole installation stops and starts again."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builders import tiny
from tests.installation import Installation
from trainer.client import Client


@pytest.mark.ray
@pytest.mark.full
def test_a_wait_ends_with_the_run_after_a_restart_on_another_port(tmp_path, monkeypatch):
    with ThreadPoolExecutor() as threads, Installation(tmp_path) as rlweb:
        monkeypatch.setenv("RLWEB_DATA_DIR", str(rlweb.start().data))
        run = Client().launch(tiny(stop={}))
        waited = threads.submit(run.wait, timeout=240)
        rlweb.wait(run.id, lambda run: run["iteration"])
        rlweb.stop()
        assert not waited.done()
        before = rlweb.start().run(run.id)["iteration"]
        rlweb.wait(run.id, lambda run: run["iteration"] > before)
        assert rlweb.command("stop", run.id).returncode == 0
        assert (waited.result().state, run.url) == ("stopped", f"{rlweb.url}/runs/{run.id}")
        assert run.metrics()["iteration"].tolist() == list(range(1, run.iteration + 1))
