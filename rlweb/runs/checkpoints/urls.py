from django.urls import path

from rlweb.runs.checkpoints import api, views

pages = [
    path("runs/<int:pk>/resume", views.resume, name="run-resume"),
    path("runs/<int:pk>/save", views.save, name="run-save"),
    path("checkpoints/<int:pk>/pin", views.pin, name="checkpoint-pin"),
    path("checkpoints/<int:pk>/trust", views.trust, name="checkpoint-trust"),
    path("checkpoints/<int:pk>/delete", views.delete, name="checkpoint-delete"),
]

rest = [
    path("runs/<int:pk>/checkpoints", api.CheckpointList.as_view()),
    path("checkpoints/<int:pk>", api.CheckpointDetail.as_view()),
    path("checkpoints/<int:pk>/file", api.CheckpointFile.as_view(), name="checkpoint-file"),
]
