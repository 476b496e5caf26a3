from django.urls import path

from rlweb.reports import api
from rlweb.reports.views import adding, editing, reading

pages = [
    path("reports", reading.report_list, name="reports"),
    path("reports/new", editing.create, name="report-new"),
    path("reports/add", adding.add, name="report-add"),
    path("reports/<int:pk>", reading.report_page, name="report"),
    path("reports/<int:pk>/blocks/<slug:block>", reading.figure, name="report-block"),
    path("reports/<int:pk>/download", reading.download_page, name="report-download"),
    path("reports/<int:pk>/edit", editing.edit, name="report-edit"),
    path("reports/<int:pk>/preview", editing.preview, name="report-preview"),
    path("reports/<int:pk>/freeze", editing.freeze, name="report-freeze"),
    path("reports/<int:pk>/copy", editing.copy, name="report-copy"),
    path("reports/<int:pk>/delete", editing.delete, name="report-delete"),
    path("frozen-blocks/<int:pk>/<slug:part>", reading.frozen_file, name="frozen-file"),
]

rest = [
    path("reports", api.ReportList.as_view()),
    path("reports/<int:pk>", api.ReportDetail.as_view()),
    path("reports/<int:pk>/freeze", api.ReportFreeze.as_view()),
    path("reports/<int:pk>/file", api.ReportFile.as_view()),
]
