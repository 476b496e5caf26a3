"""Makes HTTP sessions that trust the same certificate authorities as the machine does."""

import os
import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter


class _SystemTrustAdapter(HTTPAdapter):
    """Trusts the system's certificate authorities, besides those that come with requests."""

    def __init__(self) -> None:
        self._context = ssl.create_default_context()
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        super().init_poolmanager(*arguments, ssl_context=self._context, **options)

    def proxy_manager_for(self, proxy: str, **options: Any) -> object:
        return super().proxy_manager_for(proxy, ssl_context=self._context, **options)


def session_for(url: str, *, through_proxy: bool = False) -> requests.Session:
    """Returns a session that trusts the system's store, SSL_CERT_FILE and REQUESTS_CA_BUNDLE.

    By default it ignores HTTP_PROXY, since a proxy for the internet cannot reach a lab's hosts.
    Its requests raise OSError, of which `requests.RequestException` is one kind.
    """
    session = requests.Session()
    session.trust_env = through_proxy
    session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
    if url.lower().startswith("https:"):  # Reading the store takes a tenth of a second.
        session.mount("https://", _SystemTrustAdapter())
    return session


def describe_failure(error: BaseException) -> str:
    """Returns, as a sentence, the cause that lies under the layers of requests and urllib3."""
    error = _root_cause(error)
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"Its certificate is not trusted: {error.verify_message.rstrip('.')}. For a private "
            "CA, add it to the system's store, or name its file in REQUESTS_CA_BUNDLE."
        )
    words = (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")
    return f"{words[0].upper()}{words[1:300]}."


def _root_cause(error: BaseException) -> BaseException:
    for cause in (error.__cause__, *error.args):
        if isinstance(cause, BaseException):
            return _root_cause(cause)
    return error
