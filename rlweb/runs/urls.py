from django.urls import path

from rlweb.runs.api import checkpoints as checkpoints_api
from rlweb.runs.api import logs as logs_api
from rlweb.runs.api import runs as runs_api
from rlweb.runs.views import changes, checkpoints, resume, runs, tabs

pages = [
    path("runs/<int:pk>", runs.run_page, name="run"),
    path("runs/<int:pk>/status", runs.status, name="run-status"),
    path("runs/<int:pk>/checkpoints", tabs.saved_tab, {"tab": "checkpoints"}, "run-checkpoints"),
    path("runs/<int:pk>/config", tabs.saved_tab, {"tab": "config"}, "run-config"),
    path("runs/<int:pk>/log", tabs.log_tab, name="run-log"),
    path("runs/<int:pk>/log/lines", tabs.log_lines, name="run-log-lines"),
    path("runs/<int:pk>/log.txt", tabs.log_download, name="run-log-download"),
    path("runs/<int:pk>/stop", runs.stop, name="run-stop"),
    path("runs/<int:pk>/delete", runs.delete, name="run-delete"),
    path("runs/<int:pk>/pulse", tabs.pulse, name="run-pulse"),
    path("runs/<int:pk>/resume", resume.resume, name="run-resume"),
    path("runs/<int:pk>/change", changes.change, name="run-change"),
    path("runs/<int:pk>/save", checkpoints.save, name="run-save"),
    path("checkpoints/<int:pk>/pin", checkpoints.pin, name="checkpoint-pin"),
    path("checkpoints/<int:pk>/trust", checkpoints.trust, name="checkpoint-trust"),
    path("checkpoints/<int:pk>/delete", checkpoints.delete, name="checkpoint-delete"),
]

rest = [
    path("runs", runs_api.RunList.as_view()),
    path("runs/<int:pk>", runs_api.RunDetail.as_view()),
    path("runs/<int:pk>/log", logs_api.RunLog.as_view()),
    path("runs/<int:pk>/stop", runs_api.RunStop.as_view()),
    path("runs/<int:pk>/resume", runs_api.RunResume.as_view()),
    path("runs/<int:pk>/fork", runs_api.RunFork.as_view()),
    path("runs/<int:pk>/checkpoints", checkpoints_api.CheckpointList.as_view()),
    path("checkpoints/<int:pk>", checkpoints_api.CheckpointDetail.as_view()),
    path(
        "checkpoints/<int:pk>/file",
        checkpoints_api.CheckpointFile.as_view(),
        name="checkpoint-file",
    ),
]
