from django.urls import path

from rlweb.sweeps import api, views

pages = [
    path("sweeps", views.sweep_list, name="sweeps"),
    path("sweeps/<int:pk>", views.sweep_page, name="sweep"),
    path("sweeps/<int:pk>/stop", views.stop, name="sweep-stop"),
    path("sweeps/<int:pk>/seeds", views.add_seeds, name="sweep-seeds"),
    path("sweeps/<int:pk>/confirm", views.confirm, name="sweep-confirm"),
    path("sweeps/<int:pk>/delete", views.delete, name="sweep-delete"),
]

rest = [
    path("sweeps", api.SweepList.as_view()),
    path("sweeps/<int:pk>", api.SweepDetail.as_view()),
    path("sweeps/<int:pk>/progress", api.SweepProgress.as_view()),
    path("sweeps/<int:pk>/stop", api.SweepStop.as_view()),
    path("sweeps/<int:pk>/seeds", api.SweepSeeds.as_view()),
    path("sweeps/<int:pk>/confirm", api.SweepConfirm.as_view()),
]
