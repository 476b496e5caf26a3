"""Gathers the routes. Each app's `urls` has its `pages`, and its `rest` routes under /api/v1/."""

from django.contrib import admin
from django.urls import include, path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from rlweb.accounts import urls as accounts
from rlweb.accounts.views import sign_in
from rlweb.alerts import urls as alerts
from rlweb.checks import urls as checks
from rlweb.comparing import urls as comparing
from rlweb.episodes import urls as episodes
from rlweb.experiments import urls as experiments
from rlweb.files import urls as files
from rlweb.imports import urls as imports
from rlweb.ingest import urls as ingest
from rlweb.layouts import urls as layouts
from rlweb.media import urls as media
from rlweb.metrics import urls as metrics
from rlweb.packages import urls as packages
from rlweb.policies import urls as policies
from rlweb.reports import urls as reports
from rlweb.runs import urls as runs
from rlweb.scheduler import urls as scheduler
from rlweb.scripts import urls as scripts
from rlweb.stack import urls as stack
from rlweb.stack.views import disk_use
from rlweb.sweeps import urls as sweeps
from rlweb.trash import urls as trash
from rlweb.usage import urls as usage
from rlweb.web import session
from rlweb.web.parameters import takes

APPS = (
    ingest,  # Routes are tried in order, and its are called the most.
    accounts,
    alerts,
    checks,
    comparing,
    episodes,
    experiments,
    files,
    imports,
    layouts,
    media,
    metrics,
    packages,
    policies,
    reports,
    runs,
    scheduler,
    scripts,
    stack,
    sweeps,
    trash,
    usage,
)

admin.site.site_header = admin.site.site_title = "rlweb admin"

rest = [
    path("schema", takes("format")(SpectacularAPIView.as_view()), name="schema"),
    path("docs", takes("script")(SpectacularSwaggerSplitView.as_view()), name="api-docs"),
    *(route for app in APPS for route in app.rest),
]

urlpatterns = [
    path("api/v1/", include(rest)),
    *(route for app in APPS for route in app.pages),
    path("session", session.state, name="session"),
    path("admin/login/", sign_in.admin_sign_in),
    # The admin panel's own form would leave the user's tokens alive.
    path(
        "admin/password_change/",
        admin.site.admin_view(RedirectView.as_view(pattern_name="account")),
    ),
    path("admin/disk/", admin.site.admin_view(disk_use.disk_page), name="disk"),
    path("admin/", admin.site.urls),
]

handler400 = "rlweb.web.errors.bad_request"
handler404 = "rlweb.web.errors.not_found"
