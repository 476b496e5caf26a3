"""Sends an experiment's updates from a thread, so that Tune never waits for the web server."""

import logging
import threading
import time
import uuid
from collections import deque
from itertools import islice
from typing import Literal

import requests

from trainer.report.link import Link, NoAnswer, Refused
from trainer.report.shipper import PATIENCE_S
from trainer.report.trials import ExperimentBatch, ExperimentReceipt, TrialUpdate, TuneSettings
from trainer.scripts import context, tracking

_UPDATES_PER_BATCH = 20
"""Each may make a run, and the server stores a batch in one transaction."""
_POLL_S = 0.4

_log = logging.getLogger(__name__)


class Updates:
    def __init__(self, settings: TuneSettings) -> None:
        self.receipt = ExperimentReceipt(stored=0, orders={}, should_stop=False)
        """The latest."""
        self.refusal = ""
        """Why rlweb no longer takes this experiment's updates, if so."""
        self._settings, self._key = settings, uuid.uuid4().hex
        self._link = Link(context.current().url)
        self._link.authorize(context.current().token)
        self._unstored: deque[TrialUpdate] = deque()
        self._lock = threading.Lock()
        self._count = 0
        self._ending: Literal["finished", "stopped"] | None = None
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._ship, name="experiment", daemon=True)
        self._thread.start()

    def send(self, update: TrialUpdate) -> int:
        """Queues an update, and returns its number."""
        with self._lock:
            self._unstored.append(update)
        self._count += 1
        self._wake.set()
        return self._count

    def close(self, ending: Literal["finished", "stopped"]) -> None:
        """Waits until rlweb has stored everything."""
        self._ending = ending
        self._wake.set()
        self._thread.join(PATIENCE_S)

    def _ship(self) -> None:
        last_failure = ""
        while True:
            if not self._unstored:
                self._wake.wait(_POLL_S)
                self._wake.clear()
            try:
                if self._post_a_batch().ending:
                    return
                last_failure = ""
            except NoAnswer as failure:
                if str(failure) != last_failure:
                    _log.warning("Cannot reach rlweb, so new trials must wait. %s", failure)
                last_failure = str(failure)
                time.sleep(1)
            except Exception as error:  # Whatever it is, Tune must not wait for ever.
                self.refusal = error.reason if isinstance(error, Refused) else repr(error)
                return

    def _post_a_batch(self) -> ExperimentBatch:
        with self._lock:
            updates = list(islice(self._unstored, _UPDATES_PER_BATCH))
            ending = self._ending if len(updates) == len(self._unstored) else None
        batch = ExperimentBatch(
            key=self._key,
            settings=self._settings,
            process=tracking.PROCESS,
            first=self.receipt.stored + 1,
            updates=updates,
            ending=ending,
        )
        receipt = self._link.post("/experiment", batch.model_dump_json().encode(), _parse_receipt)
        if receipt.stored < self.receipt.stored:
            raise Refused("It has lost what it knew of this experiment.")
        with self._lock:
            for _ in range(receipt.stored - self.receipt.stored):
                self._unstored.popleft()
        self.receipt = receipt
        return batch


def _parse_receipt(reply: requests.Response) -> ExperimentReceipt:
    return ExperimentReceipt.model_validate_json(reply.content)
