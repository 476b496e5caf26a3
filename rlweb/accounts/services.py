import contextlib
import hashlib
import secrets
from datetime import timedelta

from django.db import DatabaseError, transaction
from django.urls import reverse
from django.utils import timezone

from rlweb.accounts.models import SignInLink, Token, User

LINK_LIFETIME = timedelta(hours=24)


def digest(secret: str) -> str:
    """Secrets here are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def first_administrator() -> User:
    """Made with no password, if there is none: a sign-in link is the way in."""
    existing = User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first()
    if existing:
        return existing
    taken = User.objects.filter(username="admin").exists()
    return User.objects.create_superuser(f"admin-{secrets.token_hex(2)}" if taken else "admin")


def issue_token(token: Token) -> str:
    """Saves the token and returns its secret, which cannot be had again."""
    secret = "rlweb_" + secrets.token_urlsafe(32)
    token.digest = digest(secret)
    token.save()
    return secret


def user_of_token(secret: str) -> User | None:
    tokens = Token.objects.filter(digest=digest(secret), user__is_active=True)
    token = tokens.select_related("user").first()
    if token is None:
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > timedelta(minutes=1):
        with contextlib.suppress(DatabaseError):  # With the disk full, reading goes on.
            tokens.update(last_used_at=now)
    return token.user


def issue_sign_in_path(user: User) -> str:
    key = secrets.token_urlsafe(24)
    now = timezone.now()
    SignInLink.objects.filter(expires_at__lt=now).delete()
    SignInLink.objects.create(user=user, digest=digest(key), expires_at=now + LINK_LIFETIME)
    return reverse("sign-in-link", args=[key])


def redeem_sign_in_link(key: str) -> User | None:
    links = SignInLink.objects.filter(
        digest=digest(key), expires_at__gt=timezone.now(), user__is_active=True
    )
    link = links.first()
    # Of two requests at once, only the one whose delete removes the row gets in.
    return link.user if link and links.delete()[0] else None
