"""The algorithms on offer: each module here but `adapter` defines one, as its `ADAPTER`.

`adapter.py` explains an adapter's fields. `ppo.py` is a short example.
"""

import importlib
import logging
import pkgutil
from collections.abc import Callable

from trainer.algorithms.adapter import Adapter


def _find_adapters() -> dict[str, Adapter]:
    names = [module.name for module in pkgutil.iter_modules(__path__) if module.name != "adapter"]
    adapters = [importlib.import_module(f"{__name__}.{name}").ADAPTER for name in names]
    adapters.sort(key=lambda adapter: (adapter.order, adapter.name))
    return {adapter.name: adapter for adapter in adapters}


ALGORITHMS = _find_adapters()
DEFAULT_ALGORITHM = next(iter(ALGORITHMS))
CUSTOM = "Custom"
OFFERED = {name: adapter for name, adapter in ALGORITHMS.items() if name != CUSTOM}
"""Those that need none of the user's code. A custom one is in a source or in `code.algorithm`."""
RETIRED = {old: adapter.name for adapter in ALGORITHMS.values() for old in adapter.replaces}
"""The algorithms that RLlib once had, each with the nearest that it has now."""


def proper_name(typed: object) -> str:
    """Returns a current or retired algorithm's name as RLlib spells it, and any other as typed."""
    name = str(typed).strip()
    return next((known for known in (*OFFERED, *RETIRED) if known.lower() == name.lower()), name)


def adapter_of_class(algorithm_class: type) -> Adapter:
    """Returns the adapter of the nearest of RLlib's algorithms among the class and its bases."""
    names = (base.__name__ for base in algorithm_class.__mro__)
    return next((OFFERED[name] for name in names if name in OFFERED), ALGORITHMS[CUSTOM])


def names_where(holds: Callable[[Adapter], object]) -> str:
    """Returns the names of the algorithms for which this holds, as in "DQN, SAC and TQC"."""
    *others, last = (name for name, adapter in OFFERED.items() if holds(adapter))
    return f"{', '.join(others)} and {last}" if others else last


def load_rllib() -> None:
    """Imports RLlib now, for a process that only checks specs and should answer at once."""
    for adapter in ALGORITHMS.values():
        adapter.new_config()
    quieten_rllib()


def quieten_rllib() -> None:
    """What RLlib has to say about a spec reaches the user as that spec's problems."""
    logging.getLogger("ray").setLevel(logging.ERROR)
    logging.getLogger("ray.rllib").setLevel(logging.ERROR)
