from typing import Any

from rlweb.accounts.models import Token
from rlweb.accounts.services import first_administrator, issue_token
from rlweb.stack import command, preparation


class Command(command.Command):
    help = "Print a new API token of the first administrator."

    def handle(self, *args: Any, **options: Any) -> None:
        preparation.migrate()
        self.stdout.write(issue_token(Token(user=first_administrator(), name="rlweb token")))
