"""A person's own page: their tokens and their password."""

from django.contrib import auth, messages
from django.contrib.auth.forms import SetPasswordForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_http_methods, require_POST

from rlweb.accounts import services
from rlweb.accounts.authentication import user_of
from rlweb.accounts.forms import NewPasswordForm, TokenForm
from rlweb.web.errors import page_status


@never_cache
@require_http_methods(["GET", "POST"])
def account(request: HttpRequest) -> HttpResponse:
    """Shows the account page, and sets a password or makes a token.

    A new token is shown in this one reply. A redirect would pass it through the session table.
    """
    user = user_of(request)
    post = request.POST
    secret = ""
    is_first_password = not user.has_usable_password()
    form_class = SetPasswordForm if is_first_password else NewPasswordForm
    password = form_class(user, post if "new_password1" in post else None)
    token = TokenForm(post if "name" in post else None)
    for field in password.fields.values():
        field.widget.attrs.pop("autofocus", None)
    if password.is_valid():
        auth.update_session_auth_hash(request, password.save())
        keep_tokens = is_first_password or password.cleaned_data["keep_tokens"]
        revoked = "" if keep_tokens or not user.tokens.exists() else " Your tokens are revoked."
        services.finish_password_reset(user, keep_tokens=keep_tokens)
        message = f"Your password is set. You are signed out everywhere else.{revoked}"
        messages.success(request, message)
        return redirect("account")
    if token.is_valid():
        secret = services.issue_token(token.token_of(user))
        token = TokenForm()
    context = {"password": password, "token": token, "secret": secret}
    return render(
        request,
        "accounts/account.html",
        context | {"tokens": user.tokens.order_by("-pk")},
        status=page_status(request, password.errors or token.errors),
    )


@require_POST
def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(user_of(request).tokens, pk=pk)
    services.revoke_token(token)
    messages.success(request, f"Revoked {token}.")
    return redirect("account")
