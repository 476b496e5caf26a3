import shutil

from django.conf import settings
from django.template.defaultfilters import filesizeformat


def warning() -> str:
    """Returns a warning if the data folder's disk is nearly full, and otherwise nothing."""
    free = shutil.disk_usage(settings.DATA_DIR).free
    if free >= settings.LOW_DISK_BYTES:
        return ""
    return (
        f"The data folder's disk has {filesizeformat(free)} free. While it is full, jobs go on "
        "training and hold their results back, and no checkpoint is stored. "
        "Free some space, as by removing deleted runs for good."
    )
