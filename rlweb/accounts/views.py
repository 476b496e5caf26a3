from django.contrib import auth, messages
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_GET

from rlweb.accounts import services


@login_not_required
@require_GET
def sign_in_by_link(request: HttpRequest, key: str) -> HttpResponse:
    if user := services.redeem_sign_in_link(key):
        auth.login(request, user)
    elif not request.user.is_authenticated:
        messages.error(request, "That link has been used, or has expired.")
        return redirect("sign-in")
    return redirect("runs")


@login_not_required
def admin_sign_in(request: HttpRequest) -> HttpResponse:
    """There is one sign-in page; the admin panel's own is not served."""
    if request.user.is_authenticated and not request.user.is_staff:
        raise PermissionDenied
    return redirect("admin:index") if request.user.is_staff else redirect_to_login("/admin/")
