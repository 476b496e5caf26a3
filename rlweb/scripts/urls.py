from django.urls import URLPattern, path

from rlweb.scripts import api

pages: list[URLPattern] = []

rest = [
    path("scripts", api.ScriptList.as_view()),
    path("scripts/<int:pk>", api.ScriptDetail.as_view()),
    path("scripts/<int:pk>/stop", api.ScriptStop.as_view()),
    path("scripts/<int:pk>/log", api.ScriptLog.as_view()),
]
