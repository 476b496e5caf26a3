import pytest

from trainer.report.agent_groups import MAX_AGENTS, group_of, without_excess_agents


@pytest.mark.parametrize(
    ("agent", "group"),
    [
        ("car_1207", "car_*"),
        ("flow3.17", "flow*"),
        ("bike7", "bike*"),
        ("veh-f47ac10b-58cc-4372", "veh-*"),
        ("abcdefab-58cc-4372", "*"),
        ("42", "*"),
        ("ego", "ego"),
    ],
)
def test_an_id_is_grouped_by_what_comes_before_its_number(agent, group):
    assert group_of(agent) == group


def test_only_the_first_agents_keep_their_metrics():
    known, steps = set(), "env_runners/agent_steps"
    first = {f"{steps}/car_{number}": 1.0 for number in range(MAX_AGENTS)}
    assert without_excess_agents(first, known) == first
    kept = dict.fromkeys([f"{steps}/car_0", f"{steps}/car_*", "learners/m/total_loss"], 1.0)
    late = {f"{steps}/late": 1.0, "evaluation/env_runners/num_agent_steps_sampled/late": 1.0}
    assert without_excess_agents(kept | late, known) == kept
