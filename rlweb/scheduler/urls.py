from django.urls import URLPattern, path

from rlweb.scheduler import views

pages = [
    path("runs/<int:pk>/jobs", views.run_jobs, name="run-jobs"),
]

rest: list[URLPattern] = []
