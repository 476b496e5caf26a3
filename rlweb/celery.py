import logging
import os
import threading
from typing import Any

from celery import Celery
from celery.beat import Scheduler, Service
from celery.signals import worker_ready
from wrapt import register_post_import_hook

from trainer.algorithms import quieten_rllib

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "rlweb.settings")

app = Celery("rlweb")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@worker_ready.connect
def _start_working(**_: Any) -> None:
    threading.Thread(target=_keep_the_schedule, name="schedule", daemon=True).start()
    register_post_import_hook(lambda _: quieten_rllib(), "ray.rllib")


def _keep_the_schedule() -> None:
    """Runs the schedule.

    Each worker has a schedule of its own, since every task is safe to run twice.

    The two live and die together. With `--beat`, a worker would outlive its schedule, and idle.
    """
    try:
        Service(app, scheduler_cls=Scheduler).start()
    except Exception:
        logging.getLogger(__name__).exception("The schedule has failed.")
    finally:
        os._exit(1)
