from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management.base import CommandError, CommandParser

from rlweb.accounts import audit, services
from rlweb.accounts.access import project_named
from rlweb.accounts.models import Project, Role, User
from rlweb.stack import command, preparation


class Command(command.Command):
    help = "Print a link at which someone chooses their password. A new name makes a new user."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("username")
        parser.add_argument(
            "--project",
            default="",
            metavar="NAME",
            help="give them a role in it; by default a new user joins Default",
        )
        parser.add_argument("--role", choices=Role.values, help="default member")

    def handle(self, *args: Any, username: str, role: str | None, **options: Any) -> None:
        if not settings.PUBLIC_URL:
            raise CommandError("The link needs an address. Start rlweb, or set RLWEB_URL.")
        preparation.migrate()
        administrator = services.first_administrator()
        project = project_named(administrator, options["project"] or "")
        if role and not project:
            raise CommandError("A role is in a project. Name it with --project.")
        try:
            User(username=username).clean_fields(exclude=["password"])
        except ValidationError as error:
            raise CommandError(" ".join(error.messages)) from None
        known = User.objects.filter(username=User.normalize_username(username)).first()
        if known and not known.is_active:
            raise CommandError(f"{known} has been deactivated. Undo that in the admin panel.")
        user = known or User.objects.create_user(username)
        if not project and not known:
            project = Project.objects.get(is_default=True)
        if project:
            services.give_role(administrator, project, user, role or Role.MEMBER)
        audit.note(None, "invited", f"{user}, by a command on the server", project)
        self.say(f"{user} is {'a user already' if known else 'new'}. This works once, for a week:")
        self.stdout.write(settings.PUBLIC_URL + services.invitation_path(user))
