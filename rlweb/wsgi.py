import gc
import os

from django.core.wsgi import get_wsgi_application

from trainer.algorithms import load_rllib

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "rlweb.settings")
application = get_wsgi_application()
load_rllib()
# A reply stays in memory until its request's cycles are collected, and Python puts off a full
# collection in proportion to the objects that it tracks. These are imports, which never go.
gc.freeze()
gc.collect()
