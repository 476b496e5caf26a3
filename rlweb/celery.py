import os
from typing import Any

from celery import Celery
from celery.signals import worker_ready

from trainer.spec.algorithms import load_rllib

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "rlweb.settings")

app = Celery("rlweb")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()


@worker_ready.connect
def _prepare_for_the_first_launch(**_: Any) -> None:
    load_rllib()
