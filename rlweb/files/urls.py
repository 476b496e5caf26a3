from django.urls import path

from rlweb.files import api, views

pages = [
    path("runs/<int:pk>/files", views.run_files, name="run-files"),
    path("scripts/<int:pk>/files", views.script_files, name="script-files"),
]

rest = [
    path("runs/<int:pk>/files", api.RunFiles.as_view()),
    path("runs/<int:pk>/files.zip", api.RunZip.as_view(), name="api-run-files-zip"),
    path("scripts/<int:pk>/files", api.ScriptFiles.as_view()),
    path("scripts/<int:pk>/files.zip", api.ScriptZip.as_view(), name="api-script-files-zip"),
    path("files/<int:pk>", api.FileContent.as_view(), name="api-file"),
]
