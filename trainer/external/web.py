"""The policy's HTTP server: `POST /v1/CALL`, with JSON and the key."""

import errno
import hmac
import logging
import random
import socket
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import pydantic_core
from aiohttp import web
from aiohttp.http import HttpProcessingError

from trainer.external import calls
from trainer.external.calls import MAX_BODY_BYTES, Refusal
from trainer.external.request_handler import RequestHandler
from trainer.user_code import CodeError

PORTS = range(20_000, 30_000)
"""Clear of those that Ray gives its workers, and of those that the system gives connections."""

_LOG = logging.getLogger(__name__)
# A client that does not speak HTTP is told so, and is no fault of the run's.
_LOG.addFilter(
    lambda line: not (line.exc_info and isinstance(line.exc_info[1], HttpProcessingError))
)
_RECENT_REPLIES = 200
_TOO_LARGE = f"A body may have at most {MAX_BODY_BYTES // 2**20} MB."


@dataclass
class Reply:
    request: int
    """A hash of what was asked."""
    body: bytes = b""


class Service:
    """Answers HTTP requests. A request that is sent again gets its first reply again.

    A reply is remembered while it is some episode's latest, or among the last few.
    """

    def __init__(
        self, handler: RequestHandler, key: str, after_call: Callable[[], None] = lambda: None
    ) -> None:
        self.called_at: float | None = None
        self.refused, self.last_refusal = 0, ""
        self._handler, self._after_call = handler, after_call
        self._authorization = f"Bearer {key}".encode()
        self._replies: weakref.WeakValueDictionary[str, Reply] = weakref.WeakValueDictionary()
        self._recent: deque[Reply] = deque(maxlen=_RECENT_REPLIES)

    async def start(self, listener: socket.socket) -> web.ServerRunner:
        runner = web.ServerRunner(web.Server(self._handle, access_log=None, logger=_LOG))
        await runner.setup()
        await web.SockSite(runner, listener, backlog=1024).start()
        return runner

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            status, body = HTTPStatus.OK.value, self.reply(request.path, await self._body(request))
        except (ConnectionError, web.RequestPayloadError):
            status, body = HTTPStatus.BAD_REQUEST, b'{"error": "The body is cut short or damaged."}'
        except Refusal as refusal:
            self._note_refusal(str(refusal))
            status, body = refusal.status, pydantic_core.to_json({"error": str(refusal)})
        return web.Response(status=status, body=body, content_type="application/json")

    async def _body(self, request: web.BaseRequest) -> bytes:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self._authorization):
            wrong = "The key is wrong or missing. Send it as Authorization: Bearer KEY."
            raise Refusal(wrong, HTTPStatus.UNAUTHORIZED)
        if request.method != "POST":
            raise Refusal("Each call is a POST to /v1/CALL.", HTTPStatus.METHOD_NOT_ALLOWED)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = bytearray()
        while max(request.content_length or 0, len(body)) <= MAX_BODY_BYTES:
            if not (piece := await request.content.readany()):
                return bytes(body)
            body += piece
        raise Refusal(_TOO_LARGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)

    def reply(self, path: str, body: bytes) -> bytes:
        """Returns the body of the reply to a request, or raises Refusal."""
        name, arguments = path.removeprefix("/v1/"), _parse_arguments(body)
        request_id = arguments.pop("request_id", None)
        if name == "ping":
            return b"{}"
        self.called_at = time.monotonic()
        reply = Reply(hash((name, body)))
        if not isinstance(request_id, str | None) or len(request_id or "") > 200:
            raise Refusal("request_id must be text, of at most 200 characters.")
        if request_id and (earlier := self._replies.get(request_id)):
            if earlier.request != reply.request:
                raise Refusal("This request_id was that of another request.", HTTPStatus.CONFLICT)
            return earlier.body
        if name == "batch":
            results = self._handler.answer(calls.read_batch(arguments), reply)
            answer: dict[str, Any] = {"results": results}
            for result in results:
                if "error" in result:
                    self._note_refusal(result["error"])
        else:
            (answer,) = self._handler.answer([calls.read(name, arguments)], reply)
            if "error" in answer:
                raise Refusal(answer["error"], answer["status"])
        reply.body = pydantic_core.to_json(answer, inf_nan_mode="null")
        if request_id:
            self._replies[request_id] = reply
            self._recent.append(reply)
        self._after_call()
        return reply.body

    def _note_refusal(self, refusal: str) -> None:
        self.refused, self.last_refusal = self.refused + 1, refusal


def _parse_arguments(body: bytes) -> dict[str, Any]:
    try:
        arguments = pydantic_core.from_json(body or b"{}", cache_strings="keys")
    except ValueError as error:
        raise Refusal(f"The body is not JSON: {error}.") from None
    if not isinstance(arguments, dict):
        raise Refusal("The body must be a JSON object, with the call's arguments.")
    return arguments


def listen(host: str, port: int | None, *, insists: bool) -> socket.socket:
    """Returns a socket on that port. If the port is taken, it tries others, unless it `insists`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    candidates = [port] if port else []
    if not insists:
        candidates += random.SystemRandom().sample(PORTS, 100)
    for candidate in candidates:
        try:
            return socket.create_server((host, candidate), family=family)
        except OSError as error:
            failure = f"The policy cannot be served on {host}, port {candidate}: {error.strerror}."
            if error.errno != errno.EADDRINUSE:
                break
    raise CodeError(failure)
