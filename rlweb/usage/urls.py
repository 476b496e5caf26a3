from django.urls import path

from rlweb.usage import api, views

pages = [
    path("runs/<int:pk>/usage", views.run_usage, name="run-usage"),
    path("cluster", views.cluster_page, name="cluster"),
]

rest = [
    path("runs/<int:pk>/usage", api.UsageView.as_view()),
    path("cluster", api.ClusterView.as_view()),
]
