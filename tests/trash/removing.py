from rlweb.runs.selectors.runs import restorable_runs
from rlweb.runs.services import deletion


def remove_deleted_runs():
    """Does what the worker does once the days in which they could be restored are over."""
    deletion.remove_for_good(restorable_runs())
    while deletion.remove_some():
        pass
