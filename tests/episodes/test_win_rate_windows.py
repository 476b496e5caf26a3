"""In the win rates of training, an episode of many teams takes one place in the window."""

from types import SimpleNamespace

from tests.builders import spec
from tests.job.test_results import PPO, result
from trainer.job.league import League
from trainer.job.results import EPISODES_KEY, FILLING_KEY, Finished, Part, Results
from trainer.spec.model import Spec

SELF_PLAY = spec(
    top={
        "mapping": [{"agents": "a", "module": "main"}, {"agents": "*", "choose": {"x": 1, "y": 1}}],
        "modules": {"x": "random", "y": "random"},
        "self_play": {"module": "main", "against": "x", "games": 4},
    }
)


def one_lucky_episode():
    """Returns an iteration's result, in whose only episode main beat five of six teams."""
    parts = [Part("a", "main", 4.5, 1), *(Part(f"b{n}", "x", n, 1) for n in range(6))]
    played = result(1, [])
    played["env_runners"][EPISODES_KEY] = [Finished("lucky", 0.0, 1, False, parts)]
    return played


def test_one_lucky_episode_does_not_fill_the_win_rates_window():
    row = Results(4, None, PPO, spec=Spec(SELF_PLAY)).events(one_lucky_episode())[-1]
    assert (row.metrics["matchups/win_rate"], row.filling["matchups/win_rate"]) == (5 / 6, (1, 4))


def test_one_lucky_episode_makes_no_snapshot():
    played, runners = one_lucky_episode(), SimpleNamespace(foreach_env_runner=lambda _: None)
    algorithm = SimpleNamespace(env_runner_group=runners)
    League(SELF_PLAY).on_train_result(algorithm=algorithm, result=played)
    assert (played["self_play"]["win_rate"], played["self_play"]["snapshots"]) == (5 / 6, 0)
    assert played[FILLING_KEY]["self_play/win_rate"] == (1, 4)
