"""Environment variables for a user's code. Any of them may be a secret.

A spec holds only their key, in `source.variables`. The values are stored encrypted, no route gives
them back, and a job gets them in the reply to its claim.
"""

import base64
import json
import re
from collections.abc import Mapping
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.core.exceptions import PermissionDenied
from django.utils import timezone
from django.utils.crypto import salted_hmac

from rlweb.accounts.models import User
from rlweb.packages.models import Variables
from rlweb.web.errors import InvalidInput
from trainer.spec.blocks.source import VARIABLES
from trainer.spec.problems import SpecError

MAX_COUNT, MAX_BYTES = 100, 32 * 1024
SHORTEST_HIDDEN = 8
"""A shorter value, such as `1` or `egl`, is no secret, and hiding it would garble the log."""

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,99}")
_RESERVED = re.compile(r"_*RAY_.*|RLWEB_.*|CUDA_VISIBLE_DEVICES|PYTHON(PATH|HOME)|TMPDIR")
_EXPANDED_BY_RAY = re.compile(r"\$(\{|(_|[A-Z][A-Z0-9_]+)\b)")


def store(user: User, values: Mapping[str, str]) -> Variables:
    """Returns the stored set. Equal values get the same key, so a source is not read again."""
    text = json.dumps(values, sort_keys=True)
    if not 0 < len(values) <= MAX_COUNT or len(text) > MAX_BYTES:
        limits = f"Give 1 to {MAX_COUNT} variables, of at most {MAX_BYTES // 1024} KB in all."
        raise InvalidInput({"values": [limits]})
    if faults := [fault for name in values if (fault := _fault_in(name, values[name]))]:
        raise InvalidInput({"values": faults})
    digest = salted_hmac(__name__, f"{user.pk} {text}", algorithm="sha256").hexdigest()
    encrypted = _cipher().encrypt(text.encode()).decode()
    fields = {"names": sorted(values), "encrypted": encrypted, "stored_at": timezone.now()}
    return Variables.objects.update_or_create(fields, key=f"env-{digest[:24]}", owner=user)[0]


def _fault_in(name: str, value: str) -> str:
    """The message never repeats the value, nor a bad name, which may be a misplaced value."""
    if not _NAME.fullmatch(name):
        return "A name has up to 100 letters, digits and underscores, and no digit first."
    if _RESERVED.fullmatch(name):
        return f"rlweb and Ray set {name} for a job, so it cannot be given."
    if _EXPANDED_BY_RAY.search(value):
        return f"The value of {name} has a $NAME or a ${{NAME}}, which Ray would expand in workers."
    return ""


def key_in(spec: Mapping[str, Any]) -> str:
    return (spec.get("source") or {}).get("variables") or ""


def require_own(user: User, spec: Mapping[str, Any]) -> None:
    """Raises unless the spec's variables are this user's. Anyone else's code could print them."""
    if not (key := key_in(spec)):
        return
    advice = "Launch it with `rlweb run --env NAME`, or from a spec without source.variables."
    if (stored := Variables.objects.filter(key=key).first()) is None:
        raise SpecError({VARIABLES: [f"These variables are not stored here. {advice}"]})
    if stored.owner_id != user.pk:
        raise PermissionDenied(f"Only the user who gave these variables can use them. {advice}")


def names_in(spec: Mapping[str, Any]) -> list[str]:
    return Variables.objects.filter(key=key_in(spec)).values_list("names", flat=True).first() or []


def values_in(spec: Mapping[str, Any]) -> dict[str, str]:
    """Returns nothing if they are gone, or were stored under another secret key."""
    stored = Variables.objects.filter(key=key).first() if (key := key_in(spec)) else None
    try:
        return json.loads(_cipher().decrypt(stored.encrypted)) if stored else {}
    except InvalidToken:
        return {}


def hidden_in(text: str, values: Mapping[str, str]) -> str:
    """Returns the text with `$NAME` in place of each value, or of each line of one."""
    names = {
        line: name
        for name, value in values.items()
        for line in map(str.strip, value.splitlines())
        if len(line) >= SHORTEST_HIDDEN
    }
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(longest_first, lambda found: f"${names[found[0]]}", text) if names else text


def _cipher() -> Fernet:
    secret = salted_hmac(__name__, "cipher", algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(secret))
