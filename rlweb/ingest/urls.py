from django.urls import URLPattern, path

from rlweb.ingest import api
from rlweb.web.parameters import takes

pages: list[URLPattern] = []

rest = [
    path("ingest", api.Ingest.as_view()),
    path("ingest/claim", api.ClaimJob.as_view()),
    path("ingest/algorithm", api.NewAlgorithm.as_view()),
    path("ingest/experiment", api.ReportExperiment.as_view()),
    path("ingest/part", takes(api.PartQuery)(api.UploadPart.as_view())),
    path("ingest/file", api.CompleteUpload.as_view()),
    path("ingest/outputs", api.ReportOutputs.as_view()),
    path("ingest/checkpoint", api.DownloadPart.as_view()),
]
