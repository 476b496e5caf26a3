"""Waits for something on the server to end, and shows how far it is."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from trainer.client.errors import NoAnswer
from trainer.client.server import TIMEOUT_S, Server
from trainer.client.text import one_line

LIVE = ("queued", "starting", "running", "stopping")
POLL_S = 0.5
RESTART_PATIENCE_S = 600
"""How long the server may be away before a wait gives up."""

Show = Callable[[str, str, float | None], None]
"""Takes a state, a few words on it, and the percentage that is done, if that is known."""


def polled(
    server: Server, route: str, show: Show | None = None, timeout: float | None = None
) -> Iterator[dict[str, Any]]:
    """Yields what the route gives, again and again, and last the reply whose state has ended.

    Raises TimeoutError after `timeout` seconds.
    """
    deadline = None if timeout is None else time.monotonic() + timeout

    def ask() -> dict[str, Any]:
        left = TIMEOUT_S if deadline is None else max(deadline - time.monotonic(), 5)
        return server.call("GET", route, timeout=min(left, TIMEOUT_S))

    while True:
        reply = patiently(ask, show, deadline)
        yield reply
        if reply["state"] not in LIVE:
            return
        if deadline is not None and time.monotonic() >= deadline:
            raise TimeoutError(f"After {timeout:g} s it is still {reply['state']}, and goes on.")
        time.sleep(POLL_S)


def ended(server: Server, route: str) -> dict[str, Any]:
    """Returns what the route gives, once its state has ended."""
    return next(reply for reply in polled(server, route) if reply["state"] not in LIVE)


def patiently(ask: Callable[[], Any], show: Show | None, deadline: float | None = None) -> Any:
    """Returns what `ask` does, which is called again for as long as a restart may take."""
    give_up_at = time.monotonic() + RESTART_PATIENCE_S
    while True:
        try:
            return ask()
        except NoAnswer as error:
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(str(error)) from None
            if time.monotonic() >= give_up_at:
                raise
            if show:
                show("waiting for the server", str(error), None)
        time.sleep(POLL_S)


@contextmanager
def progress_bar(title: str, *, is_wanted: bool = True) -> Iterator[Show]:
    """Draws a bar in a terminal or a notebook. Into a file, it writes a line for each state."""
    in_notebook = "ipykernel" in sys.modules
    if not (is_wanted and (in_notebook or sys.stderr.isatty())):
        yield state_lines(title) if is_wanted else lambda *_: None
        return
    from tqdm import tqdm  # Its widget would need ipywidgets, and is not saved with a notebook.

    with tqdm(
        desc=title,
        bar_format="{desc}",
        file=sys.stdout if in_notebook else sys.stderr,  # Jupyter shows the other as an error.
        # tqdm would draw nothing in a terminal that gives no size, as a container's may not.
        ncols=120 if in_notebook else (shutil.get_terminal_size().columns or 80) - 1,
        nrows=2,
    ) as bar:

        def show(state: str, words: str, percent: float | None) -> None:
            before = bar.desc, bar.n
            if percent is not None:
                bar.total, bar.n = 100, int(percent)
            drawn = "{percentage:3.0f}%|{bar:15}| " if bar.total else ""
            bar.bar_format = drawn + "{elapsed} {desc}"
            # tqdm reads the filled-in format as a format again, so braces must not reach it.
            text = _line(title, state, words).replace("{", "(").replace("}", ")")
            # A notebook that is run unattended keeps every drawing, so there only news is drawn.
            bar.set_description_str(text, refresh=not in_notebook or before != (text, bar.n))

        yield show


def state_lines(title: str) -> Show:
    """Returns a `Show` that writes a line to standard error whenever the state changes."""
    last = ""

    def show(state: str, words: str, percent: float | None) -> None:
        nonlocal last
        if state != last:
            print(_line(title, state, words), file=sys.stderr, flush=True)
        last = state

    return show


def _line(title: str, state: str, words: str) -> str:
    return one_line(f"{title} {state}: {words}" if words else f"{title} {state}")
