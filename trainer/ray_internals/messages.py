"""Recognises the errors and log lines of Ray and RLlib, which only their text tells apart.

No other module matches on that text. The tests make the real libraries say each of these things.
"""

import re
from collections import defaultdict
from typing import NamedTuple

_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_RELAYED = re.compile(r"\((.*? pid=.*?)\) ")
_REPEATED = re.compile(r" \[repeated \d+x .*")
_CRASH_NOTICE = re.compile(r"(?:Worker exception caught|Exception in thread).*\n?")
"""What RLlib prints before it restarts a runner, and Python as a learner's thread dies."""


# Errors that RLlib raises.


def has_no_env_runner(error: Exception) -> bool:
    """Returns whether sampling failed because no env runner with an environment is left.

    IMPALA and APPO then turn to the main process's runner, which has none.
    """
    return isinstance(error, ValueError) and "doesn't have an env" in str(error)


def built_no_env_runner(error: Exception) -> bool:
    """Returns whether an actor's Algorithm could build none of its remote env runners.

    RLlib raises only an IndexError as it asks one for the spaces. The cause is in the log.
    """
    return isinstance(error, IndexError) and "in get_spaces" in str(error)


def has_only_empty_bundles(error: Exception) -> bool:
    """Returns whether `default_resource_request` failed because the config asks for nothing."""
    return isinstance(error, ValueError) and "zero worker bundles" in str(error)


# Tracebacks that have passed through Ray.


def without_colours(text: str) -> str:
    return _COLOURS.sub("", text)


def names_a_task(line: str) -> bool:
    """Returns whether this is the line that Ray puts above the traceback of a remote call."""
    return bool(re.search(r"\bray::\S+\(", line))


def is_a_wrapper(error_line: str) -> bool:
    """Returns whether a line such as `ActorDiedError: ...` is of an error that wraps its cause."""
    return error_line.startswith(("Ray", "Actor"))


def is_rays_own_file(path: str) -> bool:
    """Returns whether a frame is in Ray's runtime, which calls `sys.exit` to end a worker."""
    return "/ray/_private/" in path or path.endswith("ray/_raylet.pyx")


# The output of actors, which Ray relays to the driver.


class RelayedLine(NamedTuple):
    process: str
    text: str


def parse_relayed(line: str) -> RelayedLine | None:
    """Returns who printed the line and what, or None for a line of the driver's own."""
    prefix = _RELAYED.match(line)
    return RelayedLine(prefix[1], _REPEATED.sub("", line[prefix.end() :])) if prefix else None


def as_printed(log: str) -> str:
    """Returns the log without what Ray adds to each line that it relays."""
    return "\n".join(
        relayed.text if (relayed := parse_relayed(line)) else line for line in log.split("\n")
    )


def announces_a_crash(text: str) -> bool:
    return bool(_CRASH_NOTICE.search(text))


def crash_reports(log: str) -> list[str]:
    """Returns, for each actor that has announced a crash, what it printed after that."""
    lines_by_process = defaultdict(list)
    for relayed in filter(None, map(parse_relayed, log.split("\n"))):
        lines_by_process[relayed.process].append(relayed.text)
    outputs = ("\n".join(lines) for lines in lines_by_process.values())
    return [
        output[notice.end() :] for output in outputs if (notice := _CRASH_NOTICE.search(output))
    ]


# What the Jobs API says of a job.


def failed_in_setup(job_message: str) -> bool:
    """Returns whether the job's runtime environment could not be set up."""
    return job_message.startswith("runtime_env setup failed")


def exit_code_in(job_message: str) -> int | None:
    found = re.search(r"exit code (-?\d+)", without_log(job_message))
    return int(found[1]) if found else None


def without_log(job_message: str) -> str:
    """Returns why the job failed, without the end of its log, which Ray appends."""
    return job_message.partition("\n")[0].partition(", last available logs")[0]


def repeats_the_command(log_line: str) -> bool:
    return "Running entrypoint for job " in log_line
