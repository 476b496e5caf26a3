from django.urls import path

from rlweb.comparing import api
from rlweb.comparing.views import compare, media, run_list, saved_views

pages = [
    path("", run_list.run_list, name="runs"),
    path("runs/act", run_list.act, name="runs-act"),
    path("compare", compare.compare, name="compare"),
    path("compare/media", media.side_by_side, name="compare-media"),
    path("views", saved_views.save, name="view-save"),
    path("views/<int:pk>/delete", saved_views.delete, name="view-delete"),
]

rest = [
    path("metrics", api.Export.as_view(), name="export-many"),
    path("settings", api.Settings.as_view()),
    path("bands", api.Bands.as_view(), name="bands"),
    path("verdict", api.VerdictView.as_view()),
]
