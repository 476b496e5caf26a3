import hashlib
import importlib.util
import os
from datetime import timedelta
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ
from csp.constants import NONE, SELF, UNSAFE_INLINE
from django.core.exceptions import ImproperlyConfigured

from rlweb.datafolder import Wiring, open_folder
from rlweb.environment import Environment

django_stubs_ext.monkeypatch()

# Without this, a stray call into RLlib would start a Ray of its own, with none of our settings.
os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"

_env = Environment.read()

PACKAGE_DIR = Path(__file__).parent
DATA_DIR, SECRET_KEY = open_folder()
WIRING = Wiring.read(DATA_DIR)
RAY_AUTOSCALES = _env.ray_autoscales
PUBLIC_URL = _env.url or WIRING.url
POLICY_HOST = _env.policy_host
LOW_DISK_BYTES = 1024**3
REQUESTS_PER_MINUTE = _env.requests_per_minute
MEDIA_BYTES_PER_RUN = _env.media_mb_per_run * 10**6
WEB_PROCESSES = _env.web_processes
FILES_PER_RUN = _env.files_per_run
FILE_BYTES_PER_RUN, FILE_BYTES = _env.file_mb_per_run * 10**6, _env.file_mb * 10**6
# A wheel has these folders within the package, and a checkout beside it.
_ASSETS = PACKAGE_DIR if (PACKAGE_DIR / "examples").is_dir() else PACKAGE_DIR.parent
EXAMPLES = _ASSETS / "examples"

NETWORK = _env.network
if NETWORK == "tls-proxy":
    if not _env.url.startswith("https://"):
        raise ImproperlyConfigured("With RLWEB_NETWORK=tls-proxy, set RLWEB_URL to https://…")
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_SSL_HOST = urlsplit(PUBLIC_URL).netloc
    # Jobs may report past the proxy.
    SECURE_REDIRECT_EXEMPT = [
        r"^api/v1/ingest(/claim|/checkpoint|/part|/file|/outputs|/algorithm|/experiment)?$",
        r"^healthz$",
    ]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

DEBUG = False
_addresses = [urlsplit(url) for url in (WIRING.url, PUBLIC_URL) if url]
_hosts = [address.hostname or "" for address in _addresses]
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]", *(f"[{h}]" if ":" in h else h for h in _hosts)]
CSRF_TRUSTED_ORIGINS = [f"{address.scheme}://{address.netloc}" for address in _addresses]
ROOT_URLCONF = "rlweb.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
TIME_ZONE = "UTC"
USE_I18N = False

INSTALLED_APPS = [
    "rlweb.web",
    "rlweb.accounts",
    "rlweb.cluster",
    "rlweb.datasets",
    "rlweb.packages",
    "rlweb.runs",
    "rlweb.scheduler",
    "rlweb.checks",
    "rlweb.policies",
    "rlweb.media",
    "rlweb.metrics",
    "rlweb.episodes",
    "rlweb.layouts",
    "rlweb.sweeps",
    "rlweb.scripts",
    "rlweb.experiments",
    "rlweb.comparing",
    "rlweb.usage",
    "rlweb.files",
    "rlweb.alerts",
    "rlweb.ingest",
    "rlweb.imports",
    "rlweb.trash",
    "rlweb.reports",
    "rlweb.stack",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django.forms",
    "axes",
    "csp",
    "django_filters",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "csp.middleware.CSPMiddleware",
    "rlweb.web.middleware.LimitBody",
    "rlweb.web.once.Once",  # Outside the session's, and after the body's limit.
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "rlweb.stack.rates.limit_rate",
    "rlweb.web.middleware.refuse_nul",
    "rlweb.accounts.middleware.SignInRequired",
    "django.middleware.csrf.CsrfViewMiddleware",  # Late, since it reads the whole body.
    "rlweb.web.parameters.RefuseIgnoredParameters",
    "rlweb.web.deletable.JustDeleted",
    "axes.middleware.AxesMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": [
                "django.templatetags.static",
                "rlweb.web.templatetags.figures",
                "rlweb.accounts.templatetags.access",
            ],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    }
]

FORM_RENDERER = "django.forms.renderers.TemplatesSetting"

DATABASES: dict[str, Any] = {
    "default": {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": DATA_DIR / "rlweb.sqlite3",
        "CONN_MAX_AGE": None,
        "OPTIONS": {
            # A deferred transaction that turns into a write fails at once, whatever the timeout.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
            "init_command": "PRAGMA journal_mode=WAL",
        },
    }
}
if _env.database_url:
    DATABASES["default"] = environ.Env.db_url_config(_env.database_url)
    DATABASES["default"] |= {"CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True}
    DATABASES["default"].setdefault("OPTIONS", {}).setdefault("connect_timeout", 10)

STORAGES: dict[str, Any] = {
    "staticfiles": {"BACKEND": "django.contrib.staticfiles.storage.StaticFilesStorage"},
    "artifacts": {
        "BACKEND": "rlweb.artifacts.folder.FolderStore",
        "OPTIONS": {"location": DATA_DIR},
    },
}
if STORAGE_URL := _env.storage_url:
    _bucket = urlsplit(STORAGE_URL)
    if _bucket.netloc != _bucket.hostname or _bucket.query:
        raise ImproperlyConfigured(
            "RLWEB_STORAGE_URL must look like s3://bucket/prefix. Keys and the server's address go "
            "in AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_ENDPOINT_URL."
        )
    if not importlib.util.find_spec("storages"):
        raise ImproperlyConfigured("RLWEB_STORAGE_URL needs the extra: pip install 'rlweb[s3]'")
    STORAGES["artifacts"] = {
        "BACKEND": "rlweb.artifacts.s3.S3Store",
        "OPTIONS": {"bucket_name": _bucket.netloc, "location": _bucket.path.strip("/")},
    }

CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},  # Past it, callers' counts of requests are dropped.
    }
}

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": f"django.contrib.auth.password_validation.{name}Validator"}
    for name in ("MinimumLength", "CommonPassword", "NumericPassword")
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AXES_FAILURE_LIMIT, AXES_COOLOFF_TIME = 5, timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "rlweb.web.middleware.address_of"
AXES_LOCKOUT_CALLABLE = "rlweb.accounts.views.sign_in.locked_out"
AXES_RESET_ON_SUCCESS = AXES_DISABLE_ACCESS_LOG = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = AXES_ENABLE_ADMIN = False
PASSWORD_RESET_TIMEOUT = 7 * 24 * 3600
LOGIN_URL = LOGOUT_REDIRECT_URL = "sign-in"
LOGIN_REDIRECT_URL = "runs"

# Cookies ignore ports, so two installations on one machine would sign each other's users out.
_installation = hashlib.sha256(f"cookie {SECRET_KEY}".encode()).hexdigest()[:8]
SESSION_COOKIE_NAME = f"rlweb_session_{_installation}"
CSRF_COOKIE_NAME = f"rlweb_csrf_{_installation}"
CSRF_FAILURE_VIEW = "rlweb.web.session.csrf_failure"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"

CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": [SELF],
        "style-src": [SELF, UNSAFE_INLINE],  # Plotly.js injects styles.
        "img-src": [SELF, "data:", "blob:"],
        "media-src": [SELF, "blob:"],
        "object-src": [NONE],
        "base-uri": [NONE],
        "form-action": [SELF],
        "frame-ancestors": [NONE],
    }
}
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000  # The editor has some 250, and two for each row of a dict.
DATA_UPLOAD_MAX_MEMORY_SIZE = 16 * 1024 * 1024
UPLOAD_LIMITS = {  # By the route's name. Each has room for a form around the file.
    **dict.fromkeys(["packages", "api-package"], 101 * 2**20),
    **dict.fromkeys(["import", "api-imports"], 1025 * 2**20),
}

STATIC_URL = "/static/"
STATICFILES_DIRS = [_ASSETS / "static", DATA_DIR / "static"]
WHITENOISE_USE_FINDERS = True

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "rlweb.accounts.authentication.BearerToken",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rlweb.accounts.access.Allowed"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PAGINATION_CLASS": "rlweb.web.rest.KeyPagination",
    "DEFAULT_FILTER_BACKENDS": ["django_filters.rest_framework.DjangoFilterBackend"],
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "rlweb.web.rest.exception_handler",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "rlweb",
    "DESCRIPTION": "Send `Authorization: Bearer TOKEN`. Make one on your account page.",
    "VERSION": "1",
    "SCHEMA_PATH_PREFIX": "/api/v1/",
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "rlweb.web.schema.add_refusals",
    ],
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
    "SWAGGER_UI_SETTINGS": {"deepLinking": True, "validatorUrl": None},
}

RECONCILE_EVERY_S = 2
CELERY_BROKER_URL = WIRING.broker_url or "memory://"
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_REDIRECT_STDOUTS = False  # RLlib cannot be imported under its stand-in for stdout.
CELERY_BEAT_SCHEDULE = {
    name: {"task": name, "schedule": seconds, "options": {"expires": seconds * 2}}
    for name, seconds in {
        "rlweb.scheduler.tasks.reconcile": RECONCILE_EVERY_S,
        "rlweb.runs.tasks.remove_deleted": 2,
        "rlweb.trash.tasks.remove_expired": 60,
        "rlweb.scripts.tasks.remove_unused_variables": 3600,
        "rlweb.sweeps.tasks.advance": 2,
        "rlweb.cluster.tasks.note_use": 5,
        "rlweb.alerts.tasks.review": 10,
        "rlweb.alerts.tasks.deliver": 3,
        "rlweb.metrics.tasks.pack": 30,
        "rlweb.runs.tasks.remove_discarded": 60,
        "rlweb.scheduler.tasks.clear_ray_records": 60,
        "rlweb.stack.tasks.sweep_broker": 600,
        "rlweb.stack.tasks.give_back_memory": 60,
    }.items()
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    # A refused request is the client's business, and its path may hold a sign-in key.
    "loggers": {"django.request": {"level": "ERROR"}, "axes": {"level": "ERROR"}},
}
