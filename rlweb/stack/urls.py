from django.urls import path

from rlweb.stack import api
from rlweb.stack.views import health

pages = [
    path("health", health.health_page, name="health"),
    path("health/nodes", health.probe_page, name="probe-start"),
    path("health/nodes/<slug:key>", health.probe_page, name="probe"),
    path("healthz", health.healthz),
]

rest = [
    path("plan/command", api.CommandPlan.as_view()),
    path("probes", api.ProbeList.as_view()),
    path("probes/<slug:key>", api.ProbeDetail.as_view()),
]
