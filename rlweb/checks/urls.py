from django.urls import path

from rlweb.checks import api, views

pages = [
    path("checks/<int:pk>", views.panel, name="check"),
    path("checks/<int:pk>/stop", views.stop, name="check-stop"),
]

rest = [
    path("checks", api.CheckList.as_view()),
    path("checks/<int:pk>", api.CheckDetail.as_view()),
    path("setup-tests", api.SetupTestList.as_view()),
    path("setup-tests/<int:pk>", api.SetupTestDetail.as_view()),
]
