from django.urls import path

from rlweb.alerts import api, views

pages = [
    path("runs/<int:pk>/diagnosis", views.diagnosis_page, name="diagnosis"),
    path("runs/<int:pk>/findings", views.findings, name="findings"),
    path("runs/<int:pk>/fix", views.launch_fix, name="run-fix"),
]

rest = [
    path("runs/<int:pk>/diagnosis", api.DiagnosisView.as_view()),
]
