import pytest
from playwright.sync_api import expect

from rlweb.accounts.services import first_administrator
from rlweb.sweeps import selectors, services
from tests.builders import spec
from tests.sweeps.builders import play
from tests.sweeps.test_analysis import GRID, play_fresh

pytestmark = pytest.mark.usefixtures("two_cpus")


def ended_sweep():
    rates = {"lr": {"grid_search": [0.1, 0.2, 0.3]}, "num_epochs": GRID["num_epochs"]}
    sweep = services.launch(first_administrator(), spec(training=rates))[0]
    for run in selectors.runs_in(sweep):
        own = run.spec["config"]["training"]
        play(run, [1000 * own["lr"] + own["num_epochs"]] * own["num_epochs"])
    services.advance_all()
    return sweep


def test_a_sweep_says_what_mattered_and_what_it_cost_and_confirms_its_winner(page_of, admin):
    sweep = ended_sweep()
    page = page_of(admin)
    page.goto(f"/sweeps/{sweep.pk}")
    expect(page.locator("#importance")).to_contain_text("lr mattered.")
    expect(page.locator("#costs .point")).to_have_count(12)
    page.get_by_label("The cost").select_option("env steps")
    expect(page.locator("#costs .xtitle")).to_have_text("env steps for one run")
    front = page.locator("#costs .plot").evaluate("plot => [plot.data[0].x, plot.data[0].y]")
    assert front == [[100, 200, 300, 400], [301, 302, 303, 304]]

    page.get_by_role("button", name="Confirm the winner").dblclick()
    expect(page.locator("#confirmation")).to_contain_text("still running")
    assert selectors.runs_in(sweep).count() == 12 + 2 * 5
    play_fresh({0.3: [300]})
    expect(page.locator("#confirmation")).to_contain_text("Not confirmed.")
