from rlweb.stack.management.commands import password


class Command(password.Command):
    """Takes the place of Django's own, which would leave the user's tokens and links alive."""
