from django.urls import path

from rlweb.packages import api, views

pages = [
    path("code", views.package_list, name="packages"),
    path("code/<str:reference>", views.package_page, name="package"),
    path("code/<str:reference>/zip", views.download, name="package-download"),
]

rest = [
    path("variables", api.VariableList.as_view()),
    path("packages", api.PackageList.as_view()),
    path("packages/<str:reference>", api.PackageDetail.as_view(), name="api-package"),
]
