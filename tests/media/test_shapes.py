"""What each logged value is stored as, down to the pixels."""

import io
import sys
import threading
from unittest import mock

import av
import numpy as np
import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

from tests.media.builders import film, outgoing, picture
from trainer.media import encoding, sending, shapes
from trainer.media.logged import Encoded, Logged, Pixels, Refusal
from trainer.report import events
from trainer.report.files import FilePart

RGB = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)
FIRST = RGB.transpose(2, 0, 1)


def kinds_of(*items):
    def kind(content):
        if isinstance(content, Pixels):
            return "video" if content.is_video else "image"
        return content.content_type if isinstance(content, Encoded) else type(content).__name__

    return [kind(content) for content in shapes.contents_of(list(items))]


def decoded(item):
    (pixels,) = shapes.contents_of([item])
    return np.asarray(Image.open(io.BytesIO(encoding.encode(pixels).data)))


@pytest.mark.parametrize(
    "item",
    [
        *(RGB, FIRST, RGB[None], FIRST[None], RGB / 255, RGB.astype(float), RGB.astype(int)),
        *(torch.tensor(FIRST), FIRST.tolist(), Image.fromarray(RGB)),
    ],
)
def test_an_image_keeps_its_pixels_in_any_layout(item):
    assert np.array_equal(decoded(item), RGB)


def test_grey_images_and_values_beyond_a_byte():
    grey = RGB[..., 0]
    assert np.array_equal(decoded(grey), grey)
    assert np.array_equal(decoded(grey[None]), grey)
    assert decoded(np.array([[[-1.0], [np.nan], [0.5], [2.0], [np.inf]]] * 2)).tolist()[0] == [
        *(0, 0, 128, 255, 255)
    ]
    assert decoded(np.eye(5, dtype=bool)[..., None])[0].tolist() == [255, 0, 0, 0, 0]


@pytest.mark.parametrize("shape", [(1, 7, 3, 9, 13), (1, 7, 201, 33, 3), (1, 7, 1, 9, 13)])
def test_a_video_has_each_frame_in_order(shape):
    levels = np.arange(7) * 40
    logged = np.broadcast_to(levels[:, None, None, None].astype(np.uint8), shape)
    (pixels,) = shapes.contents_of([logged])
    with av.open(io.BytesIO(encoding.encode(pixels).data)) as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert [frame.mean() for frame in frames] == pytest.approx(levels, abs=3)
    height, width = pixels.array.shape[1:3]
    assert frames[0].shape[0] / frames[0].shape[1] == pytest.approx(height / width, rel=0.05)


@pytest.mark.parametrize(
    ("items", "kinds"),
    [
        ([np.stack([RGB] * 5)], ["image"] * 5),
        ([film(1), np.concatenate([film(1)] * 2)], ["video"] * 3),
        ([film(1).tolist()] * 2, ["video"] * 2),
        ([1, 2.5, [3, 4], np.ones((2, 2)), torch.ones(2, dtype=torch.bfloat16)], ["Histogram"]),
        ([[[0.5]] * 20] * 20, ["Histogram"]),
        ([[1, 2], [3]], ["Histogram"]),
        (["a", np.str_("b"), np.array(["c"])], ["text/plain"] * 3),
        ([Figure(figsize=(1, 1)), b"GIF89a.."], ["image/png", "image/gif"]),
        ([None, "", [], np.empty(0)], []),
        ([object(), RGB, b"<svg>"], ["Refusal", "image", "Refusal"]),
        ([np.zeros((5, 6, 7)), np.zeros((1, 9000, 3)), [np.nan]], ["Refusal"] * 3),
        (["x" * 1_000_001], ["text/plain", "Refusal"]),
    ],
)
def test_the_shape_decides_the_kind(items, kinds):
    assert kinds_of(*items) == kinds


def test_a_histogram_has_numpys_figures():
    values = np.random.default_rng(0).normal(size=1000)
    (made,) = shapes.contents_of([values[:400], [*values[400:], np.nan]])
    counts, edges = np.histogram(values, 40)
    assert (made.counts, made.edges) == (counts.tolist(), edges.tolist())
    assert (dict(made.percentiles)[50], made.not_finite) == (np.median(values), 1)
    (given,) = shapes.contents_of([(counts, edges)])
    assert (given.counts, given.edges) == (made.counts, made.edges)
    (actions,) = shapes.contents_of([2, 0, 2])
    assert (actions.counts, actions.values) == ([1, 0, 2], [2, 0, 2])


@pytest.mark.parametrize(
    ("module", "item", "package"), [("PIL.Image", picture(1), "pillow"), ("av", film(1), "av")]
)
def test_a_missing_package_is_named_once_and_the_rest_is_stored(monkeypatch, module, item, package):
    monkeypatch.setitem(sys.modules, module, None)
    sent = outgoing({number: {"drawn": [item], "note": ["hi"]} for number in (1, 2)})
    (refused,) = (one for one in sent if isinstance(one, events.MediaRefused))
    assert (refused.name, refused.iteration) == ("drawn", 1)
    assert refused.reason.endswith(f"needs the package {package}.")
    assert b"".join(one.data for one in sent if isinstance(one, FilePart)) == b"hihi"


def test_training_goes_on_during_encoding_and_may_reuse_its_array(monkeypatch):
    may_encode, encode, sent = threading.Event(), encoding.encode, []
    monkeypatch.setattr(encoding, "encode", lambda pixels: may_encode.wait(60) and encode(pixels))
    sender, buffer = sending.MediaSender(sent.extend), picture(7)
    sender.add(Logged(1, 1, [("frame", Pixels(buffer))]))
    buffer[:] = 0
    assert sent == []
    may_encode.set()
    sender.flush()
    assert np.array_equal(Image.open(io.BytesIO(sent[0].data)), picture(7))


def test_a_full_backlog_drops_nothing_and_a_failure_to_send_hangs_nothing(monkeypatch, capsys):
    monkeypatch.setattr(sending, "BACKLOG_BYTES", 1)
    sent = outgoing({number: {"frame": [picture(number)]} for number in range(250)})
    packs = [one for one in sent if isinstance(one, events.MediaSaved)]
    assert [item.iteration for pack in packs for item in pack.items] == list(range(250))

    def fill_the_disk(_):
        raise OSError("No space left")

    sender = sending.MediaSender(fill_the_disk)
    sender.add(Logged(1, 1, [("odd", Refusal("Why."))]))
    sender.flush()
    assert "No space left" in capsys.readouterr().err


def test_a_thread_that_cannot_start_is_not_waited_for():
    sender = sending.MediaSender((sent := []).extend)
    logged = Logged(1, 1, [("odd", Refusal("Why."))])
    no_threads = mock.patch.object(threading.Thread, "start", side_effect=RuntimeError)
    with no_threads, pytest.raises(RuntimeError):
        sender.add(logged)
    sender.add(logged)
    sender.flush()
    assert len(sent) == 1
