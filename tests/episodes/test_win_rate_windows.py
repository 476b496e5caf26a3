"""In the win rates of training, an episode of many teams takes one place in the window."""

from types import SimpleNamespace

from tests.builders import episode, spec
from trainer.job import league
from trainer.job.league import League

MAPPING = [{"agents": "a", "module": "main"}, {"agents": "*", "choose": {"x": 1, "y": 1}}]


def test_one_lucky_episode_of_many_teams_makes_no_snapshot(monkeypatch):
    rules = {"module": "main", "against": "x", "games": 4}
    callback = League(spec(top={"mapping": MAPPING, "self_play": rules}))
    lucky = episode(agents=[("a", "main", 4.5), *((f"b{n}", "x", n) for n in range(6))])
    monkeypatch.setattr(league, "finished_in", lambda _: [SimpleNamespace(parts=lucky.agents)])
    runners = SimpleNamespace(foreach_env_runner=lambda _: None)
    callback.on_train_result(
        algorithm=SimpleNamespace(env_runner_group=runners), result=(row := {})
    )
    assert (row["self_play"]["win_rate"], row["self_play"]["snapshots"]) == (5 / 6, 0)
    assert row[league.FILLING_KEY]["self_play/win_rate"] == (1, 4)
