"""A setup test, from its request to what the editor and REST say of it."""

import pytest

from rlweb.checks import services
from rlweb.checks.models import Check
from rlweb.checks.staleness import changed_since
from rlweb.ingest import services as ingest
from rlweb.runs.selectors import planning
from tests.builders import RELAY, default_project, spec, started
from tests.source_runs import FUNCTION, bring, end_reading
from trainer.diagnostics.probes.catalog import PROBES
from trainer.report import calls, events
from trainer.spec.paths import changed

pytestmark = pytest.mark.usefixtures("two_cpus")


@pytest.fixture
def post(api):
    return lambda data: api.post("/api/v1/setup-tests", data, content_type="application/json")


def report(check, by_module, ended="finished", text="So it went."):
    happened = [events.ProbesBegun(modules=list(by_module), notes=["Not run: your callbacks."])]
    happened += [
        events.Probed(probe=probe, module=name, outcome=outcome, text=text, env_steps=1, seconds=1)
        for name, outcomes in by_module.items()
        for probe, outcome in zip(PROBES, outcomes.split(), strict=False)
    ]
    happened += [events.Ended(state=ended)] if ended else []
    ingest.store_batch(started(check.job), calls.Batch(first=1, events=happened))


@pytest.mark.parametrize(
    ("by_module", "outcome", "summary"),
    [
        ({"a": "passed " * 5}, "passed", "pass all five probes"),
        ({"a": "skipped " * 3 + "passed " * 2}, "passed", "pass every probe that applies"),
        ({"a": "passed unclear passed passed passed"}, "unclear", "not all could be decided"),
        (
            {"a": "passed passed failed skipped skipped"},
            "failed",
            "The broken step is discounting.",
        ),
        ({"a": "unclear", "{b}": "failed"}, "failed", "The broken step of {b} is the value loss"),
        ({}, "unclear", "Nothing could be probed."),
    ],
)
def test_the_results_come_to_one_outcome(api, post, by_module, outcome, summary):
    created = post(spec()).json()
    assert (created["outcome"], created["summary"]) == ("queued", "")
    report(Check.objects.get(), by_module)
    found = api.get(f"/api/v1/setup-tests/{created['id']}").json()
    assert (found["state"], found["outcome"]) == ("finished", outcome)
    assert summary in found["summary"]
    assert len(found["broken"]) == (outcome == "failed")
    assert found["notes"] == ["Not run: your callbacks."]


def test_the_panel_says_in_which_probe_an_error_came_and_keeps_text_as_text(admin, signed_in):
    check = services.start_setup_test(admin, spec())
    report(check, {"a": "passed"}, ended="failed", text="<b>1</b>")
    page = signed_in.get(f"/checks/{check.pk}").text
    assert "&lt;b&gt;1" in page
    assert page.index("observed-reward") < page.index("came in this probe") < page.index("delayed")


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (spec("BC"), "algorithm", "BC learns from a data set"),
        (spec("DreamerV3"), "algorithm", "They can do so for PPO"),
        (spec(env=RELAY), "mapping", ""),
        (spec(env="Nowhere-v0"), "environment.env", "No installed environment"),
        ({}, "algorithm", "Name the algorithm"),
    ],
)
def test_what_cannot_be_probed_is_refused_with_the_reason(post, data, path, words):
    reply = post(data)
    assert reply.status_code == 400
    assert words in reply.json()["errors"][path][0]
    assert not Check.objects.exists()


def test_a_check_is_no_setup_test(api, admin):
    assert api.get(f"/api/v1/setup-tests/{services.start(admin, spec()).pk}").status_code == 404


def outdated_by(check, data, changes):
    draft = planning.plan(changed(data, changes), project=default_project()).checked
    return changed_since(check, draft)


def test_a_result_is_outdated_only_by_what_the_probes_keep(admin):
    check = services.start_setup_test(admin, spec())
    assert outdated_by(check, spec(), {"training.lr": 0.1}) == []
    assert outdated_by(check, spec(), {"training.use_critic": False}) == ["training.use_critic"]


def test_a_source_is_tested_unread_and_reading_it_outdates_nothing(admin):
    bring()
    before = services.start_setup_test(admin, FUNCTION)
    services.start(admin, FUNCTION)
    end_reading()
    after, layers = (
        services.start_setup_test(admin, FUNCTION),
        "rl_module.model_config.fcnet_hiddens",
    )
    for check in (before, after):
        assert outdated_by(check, FUNCTION, {}) == []
        assert outdated_by(check, FUNCTION, {layers: [8]}) == [layers]
