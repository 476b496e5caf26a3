from django.urls import path

from rlweb.runs import api, views

pages = [
    path("runs/<int:pk>", views.run_page, name="run"),
    path("runs/<int:pk>/status", views.status, name="run-status"),
    path("runs/<int:pk>/log", views.log, name="run-log"),
    path("runs/<int:pk>/log.txt", views.log_download, name="run-log-download"),
    path("runs/<int:pk>/stop", views.stop, name="run-stop"),
    path("runs/<int:pk>/delete", views.delete, name="run-delete"),
    path("runs/<int:pk>/pulse", views.pulse, name="run-pulse"),
]

rest = [
    path("runs", api.RunList.as_view()),
    path("runs/<int:pk>", api.RunDetail.as_view()),
    path("runs/<int:pk>/stop", api.RunStop.as_view()),
    path("runs/<int:pk>/resume", api.RunResume.as_view()),
    path("runs/<int:pk>/fork", api.RunFork.as_view()),
]
