import getpass
import sys
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import CommandError, CommandParser

from rlweb.accounts import services
from rlweb.accounts.models import User
from rlweb.stack import command, preparation
from trainer.spec.problems import suggest


class Command(command.Command):
    help = "Set someone's password, from a prompt or standard input, and lift any lockout."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")

    def handle(self, *args: Any, username: str, **options: Any) -> None:
        preparation.migrate()
        services.first_administrator()
        users = {user.username: user for user in User.objects.all()}
        if username not in users:
            raise CommandError(f"There is no user {username}.{suggest(username, list(users))}")
        if not sys.stdin.isatty():
            password = sys.stdin.readline().rstrip("\r\n")
        elif (password := getpass.getpass("New password: ")) != getpass.getpass("Again: "):
            raise CommandError("The two differ.")
        try:
            services.set_password(users[username], password)
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        self.say(f"The password of {username} is set. Their tokens and links are revoked.")
