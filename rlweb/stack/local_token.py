"""The token by which a notebook or a command on this machine reaches `rlweb up` with no setup."""

from contextlib import suppress
from dataclasses import replace

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection, transaction

from rlweb.accounts.models import Token
from rlweb.accounts.services import first_administrator, issue_token
from rlweb.datafolder import Wiring

NAME = "the client on the server's machine, while rlweb is up"


class LocalToken:
    """It is noted with the wiring, which only the data folder's owner can read."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        Token.objects.filter(name=NAME).delete()  # An rlweb that was killed has left its own.
        self._issue()

    def replace_if_revoked(self) -> None:
        """A new password revokes all of a user's tokens, and its user may lose the role."""
        own = Token.objects.filter(digest=self._digest)
        try:
            if not own.filter(user__is_active=True, user__is_superuser=True).exists():
                own.delete()
                self._issue()
        except (DatabaseError, InterfaceError, OSError):  # It is tried again in a second.
            connection.close()

    def revoke(self) -> None:
        with suppress(DatabaseError, InterfaceError):
            Token.objects.filter(digest=self._digest).delete()

    def _issue(self) -> None:
        token = Token(user=first_administrator(), name=NAME)
        with transaction.atomic():  # A token that cannot be noted is not kept.
            replace(self._wiring, token=issue_token(token)).write(settings.DATA_DIR)
        self._digest = token.digest
