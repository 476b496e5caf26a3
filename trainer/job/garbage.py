"""Makes a training process spend less time on collecting garbage."""

import gc


def collect_less() -> None:
    """Keeps all that exists by now from the collector. Call it once RLlib has been imported.

    Importing torch and RLlib makes 700,000 objects that live for ever, and each full collection
    would visit them. No Algorithm exists yet, so each is still collected once it is let go of.
    """
    gc.freeze()
    gc.set_threshold(20_000)  # Sampling makes many short-lived objects, and few cycles.
