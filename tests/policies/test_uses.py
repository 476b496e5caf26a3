import ast
import math

import pytest

from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import latest_checkpoint_of
from tests.builders import (
    RELAY,
    RELAY_RULES,
    episode,
    report,
    sent_file,
    spec,
    streamed,
    strict_json,
    trained_run,
)
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")


def ask(api, run, what, **options):
    route = f"/api/v1/checkpoints/{latest_checkpoint_of(run).pk}/{what}"
    return api.post(route, options, "application/json").json()


@pytest.mark.parametrize(
    ("returns", "mean", "counts"),
    [
        ([1, 2, 2, 7, math.nan], 3, [3, 0, 0, 1]),
        ([500, 500], 500, [2]),
        ([1e18, 1e18 + 128], 1e18, [2]),
    ],
)
def test_an_evaluation_gives_the_distribution_and_leaves_the_run_alone(
    api, signed_in, returns, mean, counts
):
    run = trained_run([1])
    pk = ask(api, run, "evaluations", episodes=len(returns))["id"]
    report(run, *(events.Evaluated(seed=n, episode=episode(r)) for n, r in enumerate(returns)))
    found = strict_json(api.get(f"/api/v1/evaluations/{pk}").text)
    assert found["distribution"]["mean"] == pytest.approx(mean)
    assert [each["count"] for each in found["distribution"]["bins"]] == counts
    assert (len(found["episodes"]), run.episode_count, run.state) == (len(returns), 1, "stopped")
    assert 'class="histogram"' in signed_in.get(f"/checkpoints/{found['checkpoint']}").text


def test_bad_options_are_named_and_the_form_keeps_them(api, signed_in):
    run = trained_run([1])
    assert list(ask(api, run, "evaluations", episodes=0)["errors"]) == ["episodes"]
    assert list(ask(api, run, "evaluations", epsiodes=5)["errors"]) == ["epsiodes"]
    page = signed_in.post(
        latest_checkpoint_of(run).get_absolute_url(), {"episodes": "ten", "seed": "7"}
    )
    assert (page.status_code, 'value="ten"' in page.text, 'value="7"' in page.text) == (
        400,
        True,
        True,
    )
    assert Job.objects.count() == 1


def test_an_export_needs_one_of_the_runs_modules(api):
    run = trained_run([1], spec(env=RELAY, top={"mapping": RELAY_RULES}))
    assert ask(api, run, "exports")["errors"] == {"module": ["Choose one of steady, sprinter."]}
    assert ask(api, run, "exports", module="steady")["options"] == {"module": "steady"}


def test_a_connector_of_the_users_own_is_refused_by_name(api):
    run = trained_run([1])
    run.jobs.update(spec=run.spec | {"code": {"package": "mine", "connectors": ["mine.Blur"]}})
    assert ask(api, run, "exports")["errors"]["module"][0].startswith(
        "mine.Blur cannot be exported"
    )


def test_an_export_is_downloaded_with_its_description_and_its_names_stay_text(api):
    run, odd = trained_run([1]), "a'] + exit() + ['"
    pk = ask(api, run, "exports")["id"]
    assert api.get(f"/api/v1/exports/{pk}/file").status_code == 404
    port = {"name": odd, "dtype": "float32", "path": [odd]}
    description = {"inputs": [port | {"role": "observation"}], "outputs": [port]}
    piece, file = sent_file(b"graph", "onnx")
    findings = {"observations": 500, "differing": 0, "largest_difference": 0}
    report(run, piece, events.Exported(file=file, description=description, **findings))
    assert streamed(api.get(f"/api/v1/exports/{pk}/file")) == "graph"
    assert api.get(f"/api/v1/exports/{pk}/description").json() == description
    snippet = api.get(f"/api/v1/exports/{pk}").json()["model"]["snippet"]
    names = {each.id for each in ast.walk(ast.parse(snippet)) if isinstance(each, ast.Name)}
    assert names == {"np", "onnxruntime", "session", "batch", "observation", "outputs"}
