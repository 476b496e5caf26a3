from django.urls import path

from rlweb.scheduler import api, views

pages = [
    path("runs/<int:pk>/jobs", views.run_jobs, name="run-jobs"),
    path("cluster", views.cluster_page, name="cluster"),
]

rest = [
    path("cluster", api.ClusterView.as_view()),
]
