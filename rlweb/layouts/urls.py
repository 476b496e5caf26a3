from django.urls import URLPattern, path

from rlweb.layouts import api

pages: list[URLPattern] = []

rest = [
    path("layout", api.LayoutView.as_view(), name="layout"),
]
