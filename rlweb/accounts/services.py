import contextlib
import hashlib
import secrets
from datetime import timedelta

from axes.utils import reset as forget_failed_sign_ins
from django.contrib.auth.password_validation import validate_password
from django.contrib.auth.tokens import default_token_generator
from django.db import DatabaseError, transaction
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from rlweb.accounts import audit
from rlweb.accounts.models import Membership, Project, SignInLink, Token, User

LINK_LIFETIME = timedelta(hours=24)


def digest(secret: str) -> str:
    """Returns a secret's hash. Secrets here are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


@transaction.atomic
def first_administrator() -> User:
    """Returns the first administrator.

    If there is none, one is made, with no password: a sign-in link is the way in.
    """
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


def revoke_token(token: Token) -> None:
    token.delete()


def use_token(secret: str) -> Token | None:
    tokens = Token.objects.filter(digest=digest(secret), user__is_active=True)
    token = tokens.select_related("user").first()
    if token is None or token.has_expired:
        return token
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > timedelta(minutes=1):
        with contextlib.suppress(DatabaseError):  # With the disk full, reading goes on.
            tokens.update(last_used_at=now)
    return token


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


def invitation_path(user: User) -> str:
    """Returns the path at which the user chooses a password.

    It lapses once they have, or after PASSWORD_RESET_TIMEOUT.
    """
    forget_failed_sign_ins(username=user.username)
    who = urlsafe_base64_encode(str(user.pk).encode())
    return reverse("invitation", args=[who, default_token_generator.make_token(user)])


@transaction.atomic
def set_password(user: User, password: str) -> None:
    """Sets the user's password, and ends their sessions, tokens and links.

    Raises ValidationError.
    """
    validate_password(password, user)
    user.set_password(password)
    user.save(update_fields=["password"])
    finish_password_reset(user)
    audit.note(None, "reset", f"the password of {user}, by a command on the server", None)


def finish_password_reset(user: User, *, keep_tokens: bool = False) -> None:
    """Ends the ways in that someone who knew the old password could have made, and any lockout.

    Sessions and invitations are signed with the password's hash, and so have ended already.
    """
    SignInLink.objects.filter(user=user).delete()
    if not keep_tokens:
        user.tokens.all().delete()
    forget_failed_sign_ins(username=user.username)


def give_role(by: User, project: Project, user: User, role: str) -> None:
    """Gives the user a role in the project. An empty role removes the one that they had."""
    if role:
        Membership.objects.update_or_create(project=project, user=user, defaults={"role": role})
        note_role(by, project, user, role)
    elif project.memberships.filter(user=user).delete()[0]:
        note_role(by, project, user, "")


def note_role(by: User, project: Project, user: User, role: str) -> None:
    """Records that they were given the role, or with none, that they lost theirs."""
    if role:
        audit.note(by, "made", f"{user} {'an' if role == 'owner' else 'a'} {role}", project)
    else:
        audit.note(by, "removed", str(user), project)
