"""The `rlweb` command, which is Django's `manage.py`."""

import os
import sys

CLIENT_COMMANDS = ("list", "logs", "stop", "resume")
"""These only call a server, so they do without Django, which takes seconds to start."""
USAGE = """\
usage: rlweb COMMAND [--help]

  up       start everything, and print a sign-in link
  link     print a new sign-in link
  token    print a new API token
  invite   print a link at which someone chooses a password
  password set someone's password
  changepassword  the same as password
  plan     check a spec, and show its bundles and whether they fit
  convert  turn an older RLlib config into specs
  script   write a spec as a script for RLlib alone
  dataset  register Parquet data for offline algorithms
  record   record a data set from a checkpoint, on a running server
  run      run your own script as it is, on a running server
  report   run your own script here, on its own Ray, and report it
  sync     send the runs that a script wrote to a folder
  train    launch a spec on a running server, with your own code or without
  list     list the runs that a search finds
  logs     print a run's log, or follow it
  stop     stop runs, sweeps or scripts
  resume   train on a run that has ended
  import   bring in Tune's trial folders
  export   write all of a run's metrics
  backup   write the database, checkpoints and code to one zip
  restore  unpack a backup into a new data folder
  web      run one web server alone
  worker   run one worker alone

Django's commands work too; `rlweb help` lists them."""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv[1] in CLIENT_COMMANDS:
        from trainer import command

        command.main()
        return
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line

    os.environ["DJANGO_SETTINGS_MODULE"] = "rlweb.settings"
    try:
        import rlweb.settings  # noqa: F401
    except ImproperlyConfigured as error:
        sys.exit(str(error))
    execute_from_command_line(["rlweb", *sys.argv[1:]])


if __name__ == "__main__":
    main()
