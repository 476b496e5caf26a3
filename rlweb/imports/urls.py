from django.urls import path

from rlweb.imports import api, views

pages = [
    path("runs/import", views.upload, name="import"),
]

rest = [
    path("imports", api.Imports.as_view(), name="api-imports"),
    path("ingest/register", api.Register.as_view()),
]
