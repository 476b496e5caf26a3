import os

from django.core.wsgi import get_wsgi_application

from trainer.spec.algorithms import load_rllib

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "rlweb.settings")
application = get_wsgi_application()
load_rllib()
