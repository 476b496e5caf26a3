from django.urls import path

from rlweb.scripts import api, views

pages = [
    path("scripts", views.script_list, name="scripts"),
    path("scripts/<int:pk>", views.script_page, name="script"),
    path("scripts/<int:pk>/status", views.status, name="script-status"),
    path("scripts/<int:pk>/log", views.log, name="script-log"),
    path("scripts/<int:pk>/log.txt", views.log_download, name="script-log-download"),
    path("scripts/<int:pk>/again", views.again, name="script-again"),
    path("scripts/<int:pk>/stop", views.stop, name="script-stop"),
    path("scripts/<int:pk>/delete", views.delete, name="script-delete"),
    path("code/<str:reference>/run", views.new, name="script-new"),
]

rest = [
    path("scripts", api.ScriptList.as_view()),
    path("scripts/<int:pk>", api.ScriptDetail.as_view()),
    path("scripts/<int:pk>/stop", api.ScriptStop.as_view()),
    path("scripts/<int:pk>/log", api.ScriptLog.as_view()),
]
