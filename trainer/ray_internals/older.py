"""What differs on an older Ray, which a script that only reports to rlweb may have."""

from pathlib import Path


def temp_folder() -> Path:
    """Returns Ray's temporary folder on this node. Only a recent Ray has a public way to tell."""
    from ray._private.worker import global_worker

    return Path(global_worker.node.get_temp_dir_path())
