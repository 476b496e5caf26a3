import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.builders import errors_of, spec, warnings_of
from tests.external.served import BOX, TWO, external
from trainer.envs import spaces
from trainer.spec.spaces import Space
from trainer.spec.validation.checking import check


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("type: box, shape: 3", "Box(-inf, inf, (3,), float32)"),
        ("{type: Box, low: -.inf, high: inf, shape: [2]}", "Box(-inf, inf, (2,), float32)"),
        (
            "{type: Box, low: [0, -inf], high: 1, shape: [2]}",
            "Box([  0. -inf], 1.0, (2,), float32)",
        ),
        (
            "{type: Box, low: 0, high: 255, shape: [4, 4], dtype: uint8}",
            "Box(0, 255, (4, 4), uint8)",
        ),
        (
            "{type: Dict, spaces: {a: {type: MultiDiscrete, nvec: [2, 3]}}}",
            "Dict('a': MultiDiscrete([2 3]))",
        ),
    ],
)
def test_a_space_is_read_as_people_type_it(typed, shown):
    assert str(spaces.from_data(Space().clean(typed))) == shown


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("Discrete(2)", "such as {type: Box"),
        ("{type: Boks, shape: [2]}", "MultiDiscrete or Dict, not .Boks"),
        ("{type: Box, low: 0}", "needs its shape"),
        ("{type: Box, shape: [2], hihg: 1}", "Did you mean high"),
        ("{type: Box, shape: [2], low: 1, high: 0}", "bounds do not suit"),
        ("{type: Box, shape: [2], low: [1, 2, 3]}", "bounds do not suit"),
        ("{type: Box, shape: [100000, 100000]}", "the limit is 1,000,000"),
        ("{type: Dict, spaces: {a: {type: Discrete, n: 0}}}", "a: n: Expected a whole number"),
    ],
)
def test_a_wrong_space_is_refused_by_its_cause(typed, words):
    with pytest.raises(ValueError, match=words.replace("{", r"\{")):
        Space().clean(typed)


VALUES = st.recursive(
    st.none() | st.integers(-2, 300) | st.floats() | st.sampled_from(["uint8", "inf", "x"]),
    lambda inner: st.lists(inner, max_size=2),
    max_leaves=3,
)
KINDS = st.sampled_from(["Box", "Discrete", "MultiDiscrete", "Dict"])
KEYS = st.sampled_from(["shape", "low", "high", "dtype", "n", "nvec", "spaces"])


@given(KINDS, st.dictionaries(KEYS, VALUES, max_size=3), st.booleans())
def test_any_space_is_refused_or_is_built_and_reads_back_the_same(kind, rest, is_box):
    try:
        data = Space().clean(({"type": "Box", "shape": [2]} if is_box else {"type": kind}) | rest)
    except ValueError:
        return
    assert Space().clean(Space().show(data)) == data
    assert type(spaces.from_data(data)).__name__ == data["type"]


def test_the_policy_server_has_the_last_bundle_and_there_are_no_runners():
    data = external()
    del data["config"]["env_runners"]
    assert [each.role for each in check(data).demand.bundles] == ["main process", "policy server"]


@pytest.mark.parametrize(
    ("data", "path", "words"),
    [
        (spec("PPO", "external"), "external.action_space", "An external run needs this"),
        (external("DQN", does=BOX), "algorithm", "DQN needs Discrete actions"),
        (external("BC"), "algorithm", "from a data set"),
        (
            external(env_runners={"num_env_runners": 2}),
            "env_runners.num_env_runners",
            "more clients",
        ),
        (
            external(evaluation={"evaluation_interval": 1}),
            "evaluation.evaluation_interval",
            "training_enabled",
        ),
        (external(top={"mapping": [{"agents": "*", "module": "a"}]}), "mapping", "one agent"),
        (
            spec("APPO", training={"learner_queue_size": 3}),
            "training.learner_queue_size",
            "learner_queue.size",
        ),
    ],
)
def test_what_cannot_work_is_refused(data, path, words):
    assert words in errors_of(data)[path]


@pytest.mark.parametrize(
    ("data", "path"),
    [
        (spec(top={"external": {"action_space": TWO}}), "external.action_space"),
        (spec(top={"learner_queue": {"policy": "drop_oldest"}}), "learner_queue.policy"),
        (spec("IMPALA", top={"learner_queue": {"size": 5}}), "learner_queue.size"),
        (
            spec(
                "IMPALA",
                top={"learner_queue": {"policy": "drop_oldest"}},
                training={"learner_queue_size": 9},
            ),
            "training.learner_queue_size",
        ),
    ],
)
def test_what_would_have_no_effect_is_pointed_out(data, path):
    assert "no effect" in warnings_of(data)[path]
