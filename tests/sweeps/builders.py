"""Sweeps whose runs have reported given returns."""

from rlweb.accounts.services import first_administrator
from rlweb.sweeps import selectors, services
from tests.builders import iteration, report, spec, start
from trainer.report import events

RATES = (0.1, 0.2, 0.3)


def launched(configurations=2, seeds=1, **top):
    training = {"lr": {"grid_search": list(RATES[:configurations])}}
    data = spec(training=training, debugging={"seed": 0}, top={"seeds": seeds, **top})
    return services.launch(first_administrator(), data)[0]


def play(run, returns, ending="finished", metric="return_mean"):
    """Reports a return for each 100 env steps. With no ending, the run is still running."""
    results = [iteration(number, {metric: value}) for number, value in enumerate(returns, 1)]
    return report(start(run), *results, *([events.Ended(state=ending)] if ending else []))


def swept(*configurations, **top):
    """Each configuration is a list of seeds, and each seed its returns, or those and its ending."""
    sweep = launched(len(configurations), len(configurations[0]), **top)
    seeds = [seed for configuration in configurations for seed in configuration]
    for run, seed in zip(selectors.runs_in(sweep), seeds, strict=True):
        play(run, *(seed if isinstance(seed, tuple) else (seed,)))
    services.advance_all()
    return sweep
