from django.urls import path

from rlweb.metrics import api, views

pages = [
    path("runs/<int:pk>/charts", views.charts, name="run-charts"),
    path("runs/<int:pk>/pipeline", views.pipeline, name="run-pipeline"),
]

rest = [
    path("runs/<int:pk>/metrics", api.Export.as_view(), name="export"),
    path("runs/<int:pk>/pipeline", api.PipelineView.as_view()),
    path("series", api.SeriesView.as_view(), name="series"),
]
