"""Agent ids that are new in each episode, as in a traffic simulator."""

import json
import uuid
from collections import Counter
from types import SimpleNamespace

import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from rlweb.episodes import tally as tallies
from rlweb.episodes.models import Total
from rlweb.episodes.tally import Tally
from tests.builders import episode, iteration, report, stored_run
from trainer.report import events

TRAFFIC = {
    "mapping": [{"agents": "light_*", "module": "lights"}, {"agents": "*", "module": "cars"}]
}
CARS = 100


def drive(run, iterations, name="car_{}".format):
    """Each iteration has one episode. Each car's return is 2, and each light's its number."""
    for number in range(run.iteration + 1, run.iteration + iterations + 1):
        cars = [(name(number * CARS + index), "cars", 2) for index in range(CARS)]
        played = episode(agents=[("light_0", "lights", 0), ("light_1", "lights", 1), *cars])
        report(run, events.Episodes(iteration=number, episodes=[played]), iteration(number))
    return run


def bytes_written_by(work):
    written = []

    def note(execute, sql, parameters, *rest):
        written.append(len(str(parameters)))
        return execute(sql, parameters, *rest)

    with connection.execute_wrapper(note):
        work()
    return sum(written)


@pytest.mark.django_db
@pytest.mark.parametrize(
    "name", ["car_{}".format, lambda n: str(uuid.uuid5(uuid.NAMESPACE_OID, str(n)))]
)
def test_a_report_writes_no_more_with_many_ids_behind_it(name):
    run = drive(stored_run(top=TRAFFIC), 3, name)
    early = bytes_written_by(lambda: drive(run, 1, name))
    drive(run, 63, name)
    assert bytes_written_by(lambda: drive(run, 1, name)) < 2 * early


def test_the_many_are_counted_as_a_group_and_each_can_still_be_found(api, signed_in):
    run = drive(stored_run(top=TRAFFIC), 40)
    returns = api.get(f"/api/v1/runs/{run.pk}/returns").json()
    assert [tuple(row.values()) for row in returns["agents"]] == [
        ("car_*", 4000, 2),
        ("light_0", 40, 0),
        ("light_1", 40, 1),
    ]
    assert returns["groups"] == ["car_*"]
    few = api.get(f"/api/v1/runs/{run.pk}/returns", {"iteration_max": 2}).json()
    assert (len(few["agents"]), few["groups"]) == (202, [])
    found = api.get(f"/api/v1/runs/{run.pk}/episodes", {"agent": "car_1734"}).json()["results"]
    assert [row["iteration"] for row in found] == [17]

    page = signed_in.get(f"/runs/{run.pk}/episodes").text
    assert ('<input name="agent"' in page, "and 90 more" in page) == (True, True)
    assert len(page) < 200_000
    charts = signed_in.get(f"/runs/{run.pk}/episodes/charts").json()
    assert dict(charts["lines"]["agent"])["car_*"] == [2] * 40
    assert {row["agent"]: set(row["shares"]) for row in charts["pairings"]} == {
        name: {1} for name in ("car_*", "light_0", "light_1")
    }


def test_totals_stored_with_every_id_apart_are_read_and_added_to(api):
    run = drive(stored_run(top=TRAFFIC), 1)
    for total in Total.objects.all():  # As 0.1.0 would have stored 3,000 more cars.
        total.tally["seats"] += [[f"car_{9000 + n}", "cars", [1, 10, 1, 2]] for n in range(3000)]
        total.save()
    for cars in (3100, 3200):
        returns = api.get(f"/api/v1/runs/{run.pk}/returns").json()
        assert returns["agents"][0] == {"agent": "car_*", "episodes": cars, "mean": 2}
        drive(run, 1)


NAMES = st.from_regex(r"(a|b_|c\*|)[0-9]?[xy]?", fullmatch=True).filter(bool)


@settings(max_examples=200)
@given(st.lists(st.lists(st.tuples(NAMES, st.sampled_from("mn")), max_size=8), max_size=8))
def test_however_tallies_are_merged_each_name_has_all_of_its_agents_episodes(episodes):
    def tally_of(seats):
        parts = [
            SimpleNamespace(agent=agent, module=module, steps=1, total_return=1, info={})
            for agent, module in seats
        ]
        (tally := Tally()).count({}, parts, [])
        return tally

    def stored(some):
        return Tally.from_data(json.loads(json.dumps(Tally.of(map(tally_of, some)).to_data())))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tallies, "MAX_AGENTS", 6)
        whole = Tally.of([stored(episodes[::2]), stored(episodes[1::2])])
    wanted = Counter((whole.name_of(a), module) for seats in episodes for a, module in seats)
    assert {seat: sums[0] for seat, sums in whole.seats.items()} == wanted
    assert len({agent for agent, _ in whole.seats}) <= 6
