"""How a job tells rlweb of the files that the user's code has written.

These are no events. Each says what a path now holds, so it is safe to repeat, and a large file
holds back no result.
"""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from trainer.report.calls import Body
from trainer.report.events import Count, Message, SentFile, Text

MAX_PATH = 500
FILES_PER_BATCH = 100

Fault = Literal["", "special", "unreadable", "long", "secret"]


def _relative(path: str) -> str:
    if {"", ".", ".."} & set(path.split("/")) or "\\" in path or "\0" in path:
        raise ValueError("A path must be relative, and stay inside its folder.")
    return path


class OutputFile(Message):
    folder: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    """Tells the folder from all others, such as its like on another node or in a retry."""
    node: Annotated[Text, Field(max_length=100)]
    owner: Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")] = ""
    """For a folder that belongs to one run of a script, the digest of that run's token."""
    path: Annotated[str, Field(max_length=MAX_PATH), AfterValidator(_relative)]
    size: Count
    modified_ns: Count
    fault: Fault = ""
    """Why the job cannot send it."""
    file: SentFile | None = None
    """Its upload. With neither this nor a fault, the job asks whether rlweb wants it."""


class OutputBatch(Body):
    files: list[OutputFile] = Field(max_length=FILES_PER_BATCH)


class OutputReceipt(Message):
    wanted: list[int]
    """The positions in the batch of the files to upload."""
