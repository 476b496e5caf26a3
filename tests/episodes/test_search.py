"""Each way of finding episodes, against a plain look at them all."""

import math
import operator
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlweb.episodes import search, totals
from rlweb.episodes.filters import OUTCOMES, bounds, scope_of
from rlweb.runs.models import Job, Run
from tests.builders import DUEL, duel, iteration, report, stored_run
from trainer.report import events


@given(st.integers(0, 5000), st.integers(0, 5000), st.sampled_from(totals.SPANS))
def test_any_range_is_covered_exactly_once(start, stop, widest):
    stretches = list(totals.cover(start, stop, widest))
    assert sorted(i for _, a, b in stretches for i in range(a, b)) == list(range(start, stop))
    assert all(a % span == b % span == 0 for span, a, b in stretches)


@pytest.fixture
def run(db):
    """Its first job is superseded after iteration 70, and z plays only early on."""
    rng, run = random.Random(0), stored_run(top=DUEL)

    def play(numbers):
        for number in numbers:
            played = [
                duel(
                    *rng.choices("xyz" if number < 30 else "xy", k=2),
                    rng.choice([1, 0, -1]),
                    length=rng.randint(1, number),
                    env_steps=100 * number,
                    evaluation=rng.random() < 0.2,
                    truncated=rng.random() < 0.1,
                    info={"score": rng.randint(0, 9)} if number > 50 else {},
                ).model_copy(update={"total_return": rng.choice([math.nan, 1, number, -number])})
                for _ in range(4)
            ]
            report(run, events.Episodes(iteration=number, episodes=played), iteration(number))

    play(range(1, 81))
    run.jobs.update(state="stopped", superseded_after=70)
    Run.objects.update(iteration=70, episode_count=280)
    Job.objects.create(run=run, spec=run.spec, bundles=[], state="running")
    play(range(71, 121))
    return run


def passes(episode, query):
    def within(name, value):
        low, high = bounds(query, name)
        return (low, high) == (-math.inf, math.inf) or low <= value <= high

    def equal(name, value):
        return query.get(name, value) == value

    one, other = episode.agents.all()
    sides = [(one, other), (other, one)][: 1 + (one.module != other.module)]
    return (
        (query.get("superseded") or not episode.is_superseded)
        and all(within(n, getattr(episode, n)) for n in ("iteration", "env_steps", "length"))
        and within("return", episode.total_return)
        and all(equal(n, getattr(episode, n)) for n in ("evaluation", "truncated"))
        and any(
            equal("agent", part.agent)
            and equal("module", part.module)
            and within("agent_return", part.total_return)
            and ("info" not in query or within("info", part.info.get("score", math.nan)))
            for part in (one, other)
        )
        and any(
            (equal("module", ours.module) or not query.keys() & {"opponent", "outcome"})
            and equal("opponent", theirs.module)
            and OUTCOMES.get(query.get("outcome"), ours.total_return) == ours.total_return
            for ours, theirs in sides
        )
    )


def random_query(rng):
    offers = [
        {"iteration_min": rng.randint(0, 90)},
        {"iteration_max": rng.randint(20, 130)},
        {"env_steps_min": rng.randint(0, 9000), "env_steps_max": 9000},
        {"return_min": rng.randint(-100, 100)},
        {"return_max": rng.randint(-100, 100)},
        {"length_min": rng.randint(1, 60)},
        {"evaluation": rng.random() < 0.5},
        {"truncated": rng.random() < 0.5},
        {"agent": rng.choice("ab")},
        {"module": rng.choice("xyz")},
        {"opponent": rng.choice("xyz")},
        {"module": rng.choice("xz"), "opponent": "x", "outcome": rng.choice(list(OUTCOMES))},
        {"agent_return_min": 1},
        {"info": "score", "info_min": rng.randint(0, 9)},
        {"superseded": True},
    ]
    return {k: v for offer in rng.sample(offers, rng.randint(0, 3)) for k, v in offer.items()}


@pytest.mark.parametrize(("few", "sorted_whole"), [(3000, 30_000), (20, 100), (0, 0)])
def test_filters_sorts_and_pages_find_exactly_what_matches(run, monkeypatch, few, sorted_whole):
    monkeypatch.setattr(search, "FEW", few)
    monkeypatch.setattr(search, "_SORTED_WHOLE", sorted_whole)
    every = list(run.episodes.select_related("job").prefetch_related("agents", "infos"))
    rng, matched = random.Random(few), 0
    for _ in range(60):
        query, name = random_query(rng), rng.choice(["number", "return", "length"])
        query["sort"] = rng.choice(["", "-"]) + name
        key = operator.attrgetter({"number": "pk", "return": "stored_return"}.get(name, name))
        wanted = sorted((e for e in every if passes(e, query)), key=lambda e: e.pk)
        sign = -1 if "-" in query["sort"] else 1
        wanted.sort(key=lambda e: (key(e) is None, sign * (key(e) or 0), sign * e.pk))
        pages = search.Search(run, query).pages(query["sort"], 70)
        assert [each for page in pages for each in page] == wanted, query
        matched += len(wanted)
    assert matched > 5000


def test_the_totals_of_any_range_are_those_of_its_episodes(run):
    every = list(run.episodes.select_related("job").prefetch_related("agents"))
    for first, last in [(0, 500), (3, 3), (17, 100), (64, 79), (71, 75)]:
        query = {"iteration_min": first, "iteration_max": last, "evaluation": False}
        scope, wanted = scope_of(run, query), [e for e in every if passes(e, query)]
        seats = Counter((part.agent, part.module) for e in wanted for part in e.agents.all())
        assert {seat: sums[0] for seat, sums in scope.tally().seats.items()} == seats
        assert sum(each.episodes for each in scope.in_stretches(8).values()) == len(wanted)
