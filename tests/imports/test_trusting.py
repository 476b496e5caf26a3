import io
import pickle
import zipfile

import pytest

from rlweb.runs.models import Checkpoint
from tests.builders import checkpoint, iteration, report, spec, stored_run
from tests.files import zipped
from tests.imports.test_importing import lines, result

pytestmark = pytest.mark.usefixtures("two_cpus")
JSON = {"content_type": "application/json"}


class Trap:
    def __reduce__(self):
        return pytest.fail, ("The server has unpickled a checkpoint.",)


def upload(client, *connectors):
    files = {
        "PPO_a/result.json": lines(*(result(number, number) for number in (1, 2, 3))).encode(),
        "PPO_a/params.json": b'{"env": "CartPole-v1", "num_workers": 0}',
        "PPO_a/checkpoint_000000/checkpoint-1": b"of the old stack",
    }
    today = {
        "algorithm_state.pkl": pickle.dumps({"metrics": Trap(), "training_iteration": 2}),
        "learner_group/learner/rl_module/default_policy/module_state.pkl": pickle.dumps(Trap()),
        **{f"env_runner/env_to_module_connector/{each}/state.pkl": b"" for each in connectors},
    }
    files |= {f"PPO_a/checkpoint_000001/{name}": content for name, content in today.items()}
    assert client.post("/api/v1/imports", zipped(files), content_type="application/zip").json()
    return Checkpoint.objects.get()


def loads(client, saved):
    """Each way in which a checkpoint reaches a job."""
    borrower = {
        "mapping": [{"agents": "*", "module": "m"}],
        "modules": {"m": {"checkpoint": saved.pk}},
    }
    uses = ("evaluations", "recordings", "exports", "servers")
    return [
        *(client.post(f"/api/v1/checkpoints/{saved.pk}/{use}", {}, **JSON) for use in uses),
        client.post(f"/api/v1/runs/{saved.run.pk}/fork", {}, **JSON),
        client.post("/api/v1/runs", spec(env="pettingzoo:mpe/simple-v3", top=borrower), **JSON),
    ]


def test_an_imported_checkpoint_is_loaded_only_once_an_administrator_trusts_it(
    client, admin, member
):
    client.force_login(member)
    saved = upload(client, "NumpyToTensor")
    assert upload(client, "NumpyToTensor") == saved
    assert (saved.iteration, saved.env_steps, saved.return_mean) == (2, 20, 2)
    route = f"/api/v1/checkpoints/{saved.pk}"
    download = io.BytesIO(b"".join(client.get(f"{route}/file").streaming_content))
    assert "algorithm_state.pkl" in zipfile.ZipFile(download).namelist()
    assert all("must trust it first" in reply.text for reply in loads(client, saved))
    assert "Trust it" not in client.get(f"/checkpoints/{saved.pk}").text
    assert client.patch(route, {"trusted": True}, **JSON).status_code == 403
    client.force_login(admin)
    assert "Evaluate" in client.post(f"/checkpoints/{saved.pk}/trust", follow=True).text
    assert [reply.status_code for reply in loads(client, saved)[:5]] == [201] * 5


def test_a_normalising_filter_goes_into_the_spec(api):
    saved = upload(api, "MeanStdFilter")
    assert api.patch(f"/api/v1/checkpoints/{saved.pk}", {"trusted": True}, **JSON).json()["trusted"]
    assert Checkpoint.objects.get().job.spec["observations"] == {"normalize": True}


def test_one_that_was_trained_through_a_connector_of_its_own_is_refused_by_name(api):
    saved = upload(api, "AddCompass")
    refused = api.patch(f"/api/v1/checkpoints/{saved.pk}", {"trusted": True}, **JSON)
    assert (refused.status_code, "AddCompass" in refused.text) == (409, True)


def test_what_a_script_reports_is_not_trusted(signed_in):
    report(stored_run(origin="reported"), iteration(1), *checkpoint())
    assert all("must trust it first" in r.text for r in loads(signed_in, Checkpoint.objects.get()))
