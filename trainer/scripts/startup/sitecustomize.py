"""Python imports this as it starts: in a script's process, and in each that the script starts."""

from trainer.scripts import hooks

hooks.install()
