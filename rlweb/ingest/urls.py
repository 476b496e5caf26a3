from django.urls import URLPattern, path

from rlweb.ingest import api

pages: list[URLPattern] = []

rest = [
    path("ingest", api.Ingest.as_view()),
    path("ingest/claim", api.ClaimJob.as_view()),
    path("ingest/checkpoint", api.StartCheckpoint.as_view()),
]
