from django.urls import path

from rlweb.trash import api, views

pages = [
    path("runs/deleted", views.deleted_runs, name="deleted-runs"),
]

rest = [
    path("deleted-runs", api.DeletedRunList.as_view()),
    path("deleted-runs/<int:pk>", api.DeletedRunDetail.as_view()),
    path("deleted-runs/<int:pk>/restore", api.DeletedRunRestore.as_view()),
]
