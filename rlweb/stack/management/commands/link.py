from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from rlweb.accounts.services import first_administrator, issue_sign_in_path
from rlweb.stack import command, preparation


class Command(command.Command):
    help = "Print a new single-use sign-in link for the first administrator."

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.WIRING.url:
            raise CommandError(
                f"rlweb is not running on {settings.DATA_DIR}. `rlweb up` prints a link."
            )
        preparation.migrate()
        self.stdout.write(settings.PUBLIC_URL + issue_sign_in_path(first_administrator()))
