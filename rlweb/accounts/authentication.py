from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from rlweb.accounts import services
from rlweb.accounts.models import Token, User


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, Token]:
        token = services.use_token(key)
        if token is None or token.has_expired:
            fault = "has expired" if token else "is not valid"
            raise AuthenticationFailed(f"This token {fault}. Make a new one on your account page.")
        return token.user, token


class BearerTokenScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerToken
    name = "token"
    priority = 1

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def user_of(request: HttpRequest | Request) -> User:
    """Returns the signed-in user, in a view that no anonymous request can reach."""
    assert isinstance(request.user, User)
    return request.user
