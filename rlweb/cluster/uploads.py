"""Uploads code to Ray in the background, so that a slow link does not hold up the queue."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Thread

from rlweb.cluster.client import RayClient, RayUnavailable

WAIT_S = 1.0
"""How long the call that begins an upload waits for it. On a fast link, that is enough."""

_under_way: dict[str, Future[None]] = {}


class StillUploading(RayUnavailable):
    """The upload is going on. Ask again later."""


def provide(
    ray: RayClient, name: str, archive: Callable[[], bytes], wait_s: float = WAIT_S
) -> None:
    """Returns if Ray has the package. Otherwise this uploads it, and may raise StillUploading.

    An upload that has failed raises its error once, and the next call begins it again.
    """
    if ray.has_package(name):
        _under_way.pop(name, None)
        return
    if (upload := _under_way.get(name)) is None:
        upload = _under_way[name] = _begin(ray, name, archive())
        wait([upload], wait_s)
    if not upload.done():
        raise StillUploading("The code is still being uploaded to Ray.")
    _under_way.pop(name, None)
    upload.result()


def _begin(ray: RayClient, name: str, content: bytes) -> Future[None]:
    """Starts the upload in a daemon thread. An executor's would keep the worker from exiting."""
    upload: Future[None] = Future()

    def send() -> None:
        try:
            ray.upload_package(name, content)
        except Exception as error:  # It is raised again in whoever asks next.
            upload.set_exception(error)
        else:
            upload.set_result(None)

    Thread(target=send, name=f"upload {name}", daemon=True).start()
    return upload
