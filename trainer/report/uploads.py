"""Uploads one file to rlweb, a part at a time, so that a break costs only the part in flight."""

from typing import IO

import requests

from trainer.report.calls import Completion, UploadReceipt
from trainer.report.events import PART_BYTES, SentFile
from trainer.report.link import Link, NoAnswer, TooLarge
from trainer.report.spool import Spooled

_ATTEMPTS = 3
"""A file that keeps arriving damaged is sent this many times in all."""
_SAFE_PART_BYTES = 2**19
"""It is under the 1 MiB that many proxies allow a request."""
_SMALLEST_PART_BYTES = 256
_GROW_AFTER_PARTS = 64


class Upload:
    """Its parts shrink when they fail, and later grow again, but not to a size that got a 413."""

    def __init__(self, sent: SentFile, content: IO[bytes] | Spooled, after_event: int) -> None:
        self.after_event = after_event
        """The upload begins once the event with this number is stored."""
        self._sent, self._content = sent, content
        self._offset, self._attempts = 0, 1
        self._part_bytes = self._limit_bytes = PART_BYTES
        self._successes = 0

    def advance(self, link: Link) -> bool:
        """Makes one request, and returns whether the upload is over. After an error, call it again.

        A file that never arrives whole is given up, and rlweb says so when its event comes.
        """
        if self._offset < self._sent.size:
            self._send_part(link)
            return False
        completion = Completion(file=self._sent).model_dump_json().encode()
        is_intact = link.post("/file", completion, _is_stored)
        if is_intact or self._attempts == _ATTEMPTS:
            self._content.close()
            return True
        self._offset, self._attempts = 0, self._attempts + 1
        return False

    def _send_part(self, link: Link) -> None:
        self._content.seek(self._offset)
        data = self._content.read(self._part_bytes)
        path = f"/part?name={self._sent.name}&offset={self._offset}"
        try:
            link.post(path, data, _is_stored, content_type="application/octet-stream")
        except NoAnswer as error:
            self._successes = 0
            if isinstance(error, TooLarge) and len(data) > _SMALLEST_PART_BYTES:
                self._part_bytes = self._limit_bytes = len(data) // 2
                return
            # A proxy may close the connection on a large body before its 413 can be read.
            if len(data) > _SAFE_PART_BYTES:
                self._part_bytes = max(len(data) // 2, _SAFE_PART_BYTES)
            raise
        self._offset += len(data)
        self._successes += 1
        if self._successes % _GROW_AFTER_PARTS == 0:
            self._part_bytes = min(2 * self._part_bytes, self._limit_bytes)


def _is_stored(reply: requests.Response) -> bool:
    return UploadReceipt.model_validate_json(reply.content).is_stored
