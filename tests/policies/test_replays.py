import pytest

from rlweb.runs.models import Job
from rlweb.runs.selectors.checkpoints import checkpoints_of_run, latest_checkpoint_of
from tests.builders import (
    checkpoint,
    episode,
    iteration,
    report,
    sent_file,
    spec,
    streamed,
    trained_run,
)
from tests.installation import preset
from trainer.report import events

pytestmark = pytest.mark.usefixtures("two_cpus")


def test_each_checkpoint_is_recorded_and_a_replay_outlives_it(api, signed_in):
    run = trained_run([1], spec(top={"checkpoints": {"replays": 2, "keep_best": 0}}), ended=None)
    recording, (piece, trace) = Job.objects.get(kind="replay"), sent_file(b"{}", "json")
    assert recording.options == {"episodes": 2, "seed": 0, "explore": False}
    recorded = events.Replayed(
        seed=0, episode=episode(), trace=trace, video=None, note="No frames."
    )
    Job.objects.filter(pk=recording.pk).update(state="running")
    report(run, piece, recorded, events.Ended(state="finished"))
    report(run, iteration(2), *checkpoint(), job=run.job)

    assert [each.iteration for each in checkpoints_of_run(run)] == [2]
    later, earlier = api.get(f"/api/v1/runs/{run.pk}/recordings").json()["results"]
    assert (later["iteration"], earlier["iteration"], earlier["checkpoint"]) == (2, 1, None)
    assert streamed(api.get(earlier["episodes"][0]["trace"])) == "{}"
    assert "No frames." in signed_in.get(f"/runs/{run.pk}/replays").text
    assert api.delete(f"/api/v1/recordings/{later['id']}").status_code == 409
    assert api.delete(f"/api/v1/recordings/{earlier['id']}").status_code == 204


def test_only_a_snapshot_that_had_been_made_can_be_played_against(api):
    run = trained_run([1], preset("ppo-tic-tac-toe"), ended=None)
    report(run, iteration(2, {"self_play/snapshots": 1}), *checkpoint())
    assert run.pool == [{"module": "main_v1", "iteration": 2, "env_steps": 200}]
    route = f"/api/v1/checkpoints/{latest_checkpoint_of(run).pk}/evaluations"
    refused = api.post(route, {"opponent": "main_v2"}, "application/json").json()
    assert refused["errors"] == {"opponent": ["Choose one of random, main_v1, main."]}


def record(api, run, **options):
    route = f"/api/v1/checkpoints/{latest_checkpoint_of(run).pk}/recordings"
    return api.post(route, options, "application/json").json()


def test_a_recording_looks_for_a_trained_module_unless_it_is_given_a_seed(api):
    run = trained_run([1], preset("ppo-tic-tac-toe"))
    plain = {"episodes": 1, "seed": 0, "explore": False}
    assert record(api, run)["options"] == plain | {"shows_trained": True}
    assert record(api, run, seed=0)["options"] == plain
    chosen = {"seed": 7, "modules": {"player_*": "main"}}
    assert record(api, run, **chosen)["options"] == plain | chosen
    assert record(api, trained_run([1]))["options"] == plain


@pytest.mark.parametrize(
    ("modules", "error"),
    [
        ({"agent_0": "hunters"}, "no module hunters. Choose one of hunter, prey. Did you mean"),
        ({"agent_1": "prey"}, "No agent is called agent_1. There are adversary_0,"),
        ({"agent_0": "hunter"}, "hunter cannot play agent_0, whose spaces differ"),
        (["prey"], "Expected a dictionary"),
        ({"": "prey"}, "of 1 to 500 characters"),
        ({"agent_0": None}, "null"),
    ],
)
def test_modules_that_cannot_play_are_refused(api, modules, error):
    run = trained_run([1], preset("ppo-tag"))
    assert error in str(record(api, run, modules=modules)["errors"])
    assert not Job.objects.filter(kind="replay").exists()


def test_a_single_agent_has_no_module_to_choose(api):
    refused = record(api, trained_run([1]), modules={"*": "default_policy"})
    assert "one agent and one module" in refused["errors"]["modules"][0]
