"""The cost of a report with 1,000 agent ids behind it and with 250,000, all new in each episode."""

from statistics import median

from benchmarks.harness import listed, web_alone
from tests.installation import Installation
from tests.reporting import Script
from trainer.report import events

EPISODES, CARS = 5, 20
"""In a report, and in each of its episodes."""
FEW, MANY = 1000, 250_000
ROUNDS, REPORTS = 7, 16


class Traffic(Script):
    """A run whose cars are never seen again."""

    cars = iteration = 0

    def report(self) -> list[events.Event]:
        self.iteration += 1
        return [
            events.Episodes(
                iteration=self.iteration, episodes=[self._episode() for _ in range(EPISODES)]
            ),
            events.Iteration(
                iteration=self.iteration,
                env_steps=self.cars,
                wall_time=self.iteration,
                metrics={f"m{index}": float(index) for index in range(100)},
            ),
        ]

    def fill(self, cars: int) -> "Traffic":
        while self.cars < cars:
            reports = min(50, (cars - self.cars) // (EPISODES * CARS))
            self.send(*(event for _ in range(reports) for event in self.report()))
        return self

    def _episode(self) -> events.EpisodeRecord:
        self.cars += CARS
        parts = [
            events.AgentRecord(agent=f"car_{number}", module="driver", total_return=1, steps=10)
            for number in range(self.cars - CARS, self.cars)
        ]
        ending = {"evaluation": False, "truncated": False}
        return events.EpisodeRecord(
            env_steps=self.cars, length=10, total_return=CARS, agents=parts, **ending
        )


def milliseconds_for(rlweb: Installation, run: Traffic) -> float:
    """Of the web server's CPU time for each report, which other work disturbs least."""
    web = rlweb.processes("gunicorn")[-1]
    began = sum(web.cpu_times()[:2])
    for _ in range(REPORTS):
        run.send(*run.report())
    return 1000 * (sum(web.cpu_times()[:2]) - began) / REPORTS


def main() -> None:
    few, many = [], []
    with web_alone() as rlweb:
        large = Traffic(rlweb, "many").fill(MANY)
        for _ in range(ROUNDS):
            few.append(milliseconds_for(rlweb, Traffic(rlweb, "few").fill(FEW)))
            many.append(milliseconds_for(rlweb, large))
        counted = rlweb.api("GET", f"runs/{large.run}/returns").json()["agents"]
    assert sum(agent["episodes"] for agent in counted) == large.cars
    print(f"After {FEW:,} ids: {listed(few)} ms. After {MANY:,}: {listed(many)} ms.")
    print(f"Ratio of the medians: {median(many) / median(few):.2f}")


if __name__ == "__main__":
    main()
