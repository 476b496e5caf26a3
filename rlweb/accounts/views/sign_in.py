from http import HTTPStatus
from typing import Any

from django.contrib import auth
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import PasswordResetConfirmView, redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.decorators import method_decorator
from django.views.decorators.http import require_GET, require_http_methods

from rlweb.accounts import services
from rlweb.web.errors import refusal
from rlweb.web.parameters import takes

PASSWORDS = "django.contrib.auth.backends.ModelBackend"


@method_decorator(require_http_methods(["GET", "POST"]), name="dispatch")
class Invitation(PasswordResetConfirmView):
    template_name = "accounts/invitation.html"
    post_reset_login = True
    post_reset_login_backend = PASSWORDS
    success_url = reverse_lazy("runs")

    def get_user(self, uidb64: str) -> Any:
        user = super().get_user(uidb64)
        return user if user and user.is_active else None

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        services.finish_password_reset(form.user)
        return response


def locked_out(request: HttpRequest, *_: object) -> HttpResponse:
    advice = "Try again in 15 minutes, or ask an administrator for a link."
    return refusal(request, HTTPStatus.TOO_MANY_REQUESTS, f"Too many wrong passwords. {advice}")


@login_not_required
@require_GET
def sign_in_by_link(request: HttpRequest, key: str) -> HttpResponse:
    if user := services.redeem_sign_in_link(key):
        auth.login(request, user, PASSWORDS)
    elif not request.user.is_authenticated:
        return render(request, Invitation.template_name, {"validlink": False})
    return redirect("runs")


@takes("next")
@login_not_required
def admin_sign_in(request: HttpRequest) -> HttpResponse:
    """Redirects to rlweb's sign-in page, in place of the admin panel's own."""
    if request.user.is_authenticated and not request.user.is_staff:
        raise PermissionDenied
    return redirect("admin:index") if request.user.is_staff else redirect_to_login("/admin/")
