from typing import Any

from django.http import HttpRequest
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from rest_framework.authentication import TokenAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from rlweb.accounts import services
from rlweb.accounts.models import User


class BearerToken(TokenAuthentication):
    keyword = "Bearer"

    def authenticate_credentials(self, key: str) -> tuple[User, None]:
        user = services.user_of_token(key)
        if user is None:
            raise AuthenticationFailed("This token is not valid. `rlweb token` prints a new one.")
        return user, None


class BearerTokenScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = BearerToken
    name = "token"
    priority = 1

    def get_security_definition(self, auto_schema: Any) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}


def user_of(request: HttpRequest | Request) -> User:
    """For a view that the middleware, or the REST framework, lets no stranger reach."""
    assert isinstance(request.user, User)
    return request.user
