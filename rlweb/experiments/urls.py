from django.urls import path

from rlweb.experiments import api, views

pages = [
    path("runs/new", views.choose, name="new-run"),
    path("runs/new/edit", views.edit, name="editor"),
    path("runs/new/plan", views.replan, name="editor-plan"),
    path("presets/<int:pk>/delete", views.delete_preset, name="preset-delete"),
    path("checks", views.start_check, name="check-start"),
    path("setup-tests", views.start_setup_test, name="setup-test-start"),
    path("diff", views.diff, name="diff"),
]

rest = [
    path("runs/<int:pk>/spec", api.RunSpec.as_view(), name="run-spec"),
    path("plan", api.PlanView.as_view()),
    path("convert", api.ConvertView.as_view()),
    path("presets", api.PresetList.as_view()),
    path("presets/built-in", api.BuiltInPresets.as_view()),
    path("presets/<int:pk>", api.PresetDetail.as_view()),
]
