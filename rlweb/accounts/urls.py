from django.contrib.auth.views import LoginView, LogoutView
from django.urls import path

from rlweb.accounts import api
from rlweb.accounts.views import account, projects, sign_in
from rlweb.web.parameters import takes

pages = [
    path("sign-in/<str:key>", sign_in.sign_in_by_link, name="sign-in-link"),
    path("invitation/<uidb64>/<token>", sign_in.Invitation.as_view(), name="invitation"),
    path("account", account.account, name="account"),
    path("account/tokens/<int:pk>/revoke", account.revoke, name="token-revoke"),
    path("projects", projects.project_list, name="projects"),
    path("projects/<int:pk>", projects.project_page, name="project"),
    path(
        "sign-in",
        takes("next")(LoginView.as_view(template_name="accounts/sign_in.html")),
        name="sign-in",
    ),
    path("sign-out", LogoutView.as_view(), name="sign-out"),
]

rest = [
    path("projects", api.ProjectList.as_view()),
]
