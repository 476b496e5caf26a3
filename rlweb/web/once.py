"""Acts on a form once, however often it is sent. A repeat gets the answer that the first got.

Django masks the CSRF token afresh for each page. So the same token with the same values means the
same form on the same page: a double click, or a reload. No template has to do anything
for this.

The browser drops the first answer of a double click, and that may hold a new API token or session
cookie. An answer is therefore stored whole, encrypted with a key that only its request gives.
"""

import base64
import hashlib
import json
import time
from collections.abc import Callable
from datetime import timedelta
from http import HTTPStatus
from typing import Any

from cryptography.fernet import Fernet
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac

from rlweb.web.errors import WAS_REFUSED, refusal
from rlweb.web.models import Submission

REMEMBERED_FOR = timedelta(days=1)
REMEMBERED_IN_PLACE_FOR = timedelta(seconds=5)
"""How long a form that a script sends is remembered. Its page stays, so a later click is new."""

LONGEST_WAIT_S = 30
DOUBLE_CLICK_S = 3
"""A repeat that comes later than this is told that it did nothing."""

_UNGUARDED = ("editor-plan",)
"""Routes that store nothing, and are asked at each keystroke."""

_ATTRIBUTE = "rlweb_sending"


class SentForm:
    """One POST of a form, and the stored answer to the first POST that was like it."""

    def __init__(self, request: HttpRequest) -> None:
        self.request = request
        cookies = (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)
        identity = [
            request.get_full_path(),
            [request.COOKIES.get(name) for name in cookies],
            list(request.POST.lists()),
            _digests_of_files(request),
        ]
        secret = salted_hmac(__name__, json.dumps(identity), algorithm="sha512").digest()
        self.digest = secret[:32].hex()
        self.row = Submission.objects.filter(digest=self.digest)
        self.cipher = Fernet(base64.urlsafe_b64encode(secret[32:]))
        self.answer_to_repeat: HttpResponse | None = None
        self.has_written = False

    def claim(self) -> HttpResponse | None:
        """Returns None if this is the first sending. Otherwise waits for the first's answer."""
        Submission.objects.filter(expires_at__lt=timezone.now()).delete()
        deadline = time.monotonic() + LONGEST_WAIT_S
        while time.monotonic() < deadline:
            first, is_new = Submission.objects.get_or_create(
                {"expires_at": timezone.now() + REMEMBERED_FOR}, digest=self.digest
            )
            if is_new:
                return None
            if first.answer:
                return self._replay(first.answer)
            time.sleep(0.05)
        reason = "This form has been sent already, and rlweb has not finished with it. "
        reason += "Look whether it took effect before you fill it in again."
        return refusal(self.request, HTTPStatus.CONFLICT, reason)

    def finish(self, response: HttpResponse) -> None:
        """Stores the answer. A form that was refused, or that did nothing, may be sent again."""
        is_success = response.status_code < HTTPStatus.BAD_REQUEST and not response.streaming
        # A failed sign-in is written down, and must count each time.
        has_acted = "Location" in response or (
            self.has_written and self.request.user.is_authenticated
        )
        if WAS_REFUSED in self.request.META or not (is_success and has_acted):
            self.row.delete()
            return
        answer = {
            "status": response.status_code,
            "headers": dict(response.headers),
            "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
            "content": base64.b64encode(response.content).decode(),
        }
        is_in_place = "HX-Request" in self.request.headers or self.request.path.startswith("/api/")
        self.row.update(
            answer=self.cipher.encrypt(json.dumps(answer).encode()).decode(),
            expires_at=timezone.now()
            + (REMEMBERED_IN_PLACE_FOR if is_in_place else REMEMBERED_FOR),
        )

    def _replay(self, stored: str) -> HttpResponse:
        answer = json.loads(self.cipher.decrypt(stored))
        content = base64.b64decode(answer["content"])
        if content and not self.request.user.is_authenticated:  # It may show a token.
            return redirect_to_login(self.request.get_full_path())
        response = HttpResponse(content, status=answer["status"], headers=answer["headers"])
        for cookie in answer["cookies"]:
            response.cookies.load(cookie)
        is_late = time.time() - self.cipher.extract_timestamp(stored) > DOUBLE_CLICK_S
        if is_late and "Location" in response:
            messages.info(self.request, "That form had been sent already. Nothing was done twice.")
        return response


def _digests_of_files(request: HttpRequest) -> list[tuple[str, str | None, str]]:
    digests = []
    for field, uploads in request.FILES.lists():
        for upload in uploads:
            digest = hashlib.sha256()
            for chunk in upload.chunks():
                digest.update(chunk)
            upload.seek(0)
            digests.append((field, upload.name, digest.hexdigest()))
    return digests


def _is_form_of_a_page(request: HttpRequest) -> bool:
    if request.method != "POST" or settings.CSRF_COOKIE_NAME not in request.COOKIES:
        return False
    if request.content_type == "multipart/form-data" and not request.user.is_authenticated:
        return False  # A stranger's upload is not to be read.
    return len(request.POST.get("csrfmiddlewaretoken", "")) == CSRF_TOKEN_LENGTH


class Once:
    """The middleware that repeats a form's first answer.

    It stands outside the session's middleware, so that a stored answer has its cookies.

    It comes before the checks of sign-in and CSRF, since the first sending may have changed what
    they look at. An answer is repeated only to the cookies that passed them then.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.method != "POST":
            return self.get_response(request)

        def note_writes(execute: Callable[..., Any], sql: str, *rest: Any) -> Any:
            if hasattr(request, _ATTRIBUTE) and sql.startswith(("INSERT", "UPDATE", "DELETE")):
                getattr(request, _ATTRIBUTE).has_written = True
            return execute(sql, *rest)

        with connection.execute_wrapper(note_writes):
            response = self.get_response(request)
        form: SentForm | None = getattr(request, _ATTRIBUTE, None)
        if form is None:
            return response
        if form.answer_to_repeat is not None:
            return form.answer_to_repeat
        form.finish(response)
        return response

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        assert request.resolver_match
        if request.resolver_match.url_name in _UNGUARDED or not _is_form_of_a_page(request):
            return None
        form = SentForm(request)
        form.answer_to_repeat = form.claim()
        setattr(request, _ATTRIBUTE, form)
        # An empty answer keeps the view from running. The stored one must not pass the session's
        # middleware, which would delete the new cookie in it.
        return None if form.answer_to_repeat is None else HttpResponse()
