"""The size of an upload's parts, over a link that loses or refuses some."""

import contextlib
import io
import math

from trainer.report.events import PART_BYTES, SentFile
from trainer.report.link import NoAnswer, TooLarge
from trainer.report.uploads import Upload

FILE = SentFile(name="endless.zip", size=2**40, sha256="0" * 64)


class Zeros(io.RawIOBase):
    def seek(self, offset):
        return offset

    def read(self, size):
        return bytes(size)


class WeakLink:
    def __init__(self, breaks=0, limit=math.inf):
        self.breaks, self.limit, self.sizes = breaks, limit, []

    def post(self, path, body, parse, content_type):
        self.sizes.append(len(body))
        if len(body) > self.limit:
            raise TooLarge
        if len(self.sizes) <= self.breaks:
            raise NoAnswer


def sizes_sent_over(link):
    upload = Upload(FILE, Zeros(), after_event=0)
    for _ in range(200):
        with contextlib.suppress(NoAnswer):
            upload.advance(link)
    return link.sizes


def test_parts_shrink_at_a_break_and_grow_again_after_it():
    sizes = sizes_sent_over(WeakLink(breaks=2))
    assert sizes[:3] == [PART_BYTES, PART_BYTES // 2, PART_BYTES // 4]
    assert sizes[-1] == max(sizes) == PART_BYTES


def test_parts_never_grow_back_to_a_size_that_was_refused():
    sizes = sizes_sent_over(WeakLink(limit=PART_BYTES // 4))
    assert set(sizes[2:]) == {PART_BYTES // 4}
