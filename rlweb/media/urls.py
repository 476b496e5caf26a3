from django.urls import path

from rlweb.media import api, views

pages = [
    path("runs/<int:pk>/media", views.run_media, name="run-media"),
    path("runs/<int:pk>/media/panels", views.listing, name="media-panels"),
    path("media-tracks/<int:pk>/frame", views.frame),
    path("media-tracks/<int:pk>/history", views.history),
]

rest = [
    path("runs/<int:pk>/media", api.MediaList.as_view()),
    path("runs/<int:pk>/media/refusals", api.RefusalList.as_view()),
    path("media-items/<int:pk>", api.ItemContent.as_view(), name="media-item"),
]
