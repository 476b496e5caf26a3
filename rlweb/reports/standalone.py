"""A report as one HTML file, which holds its styles, scripts, data and videos."""

import base64
import re
import secrets
from importlib.resources import files
from pathlib import Path

import orjson
from django.contrib.staticfiles import finders
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils import timezone
from django.utils.text import slugify
from rest_framework.request import Request

from rlweb.accounts.authentication import user_of
from rlweb.artifacts.downloads import inert_headers
from rlweb.reports import document, selectors
from rlweb.reports.figures import File
from rlweb.reports.models import Report

_STYLES = ("run", "charts", "episodes", "compare", "turns", "media", "prose", "report")
"""Besides those of every page. `reports/assets.html` links the same."""
_FIRST_SCRIPT = "report-file.js"
_IMPORT = re.compile(r'(?<=from ")\./([\w-]+\.js)(?=")')
_POLICY = (
    "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'unsafe-inline'; "
    "img-src data: blob:; media-src data: blob:; connect-src data:; form-action 'none'"
)
"""The file runs only its own scripts, and can ask the network for nothing."""


def response(request: HttpRequest | Request, report: Report) -> HttpResponse:
    """Returns the download, with what the user may see. Raises Conflict if it is too large."""
    parts = document.parts_of(report.text)
    blocks = [part for part in parts if isinstance(part, document.Block)]
    figures = selectors.all_figures(report, blocks, user_of(request))
    drawn = {
        key: {
            "data": orjson.Fragment(figure.data),
            "files": {name: _inlined(file) for name, file in figure.files.items()},
            "error": figure.error,
        }
        for key, figure in figures.items()
    }
    has_charts = any(figure.data != "null" for figure in figures.values())
    nonce = secrets.token_hex(16)
    context = {
        "report": report,
        "parts": parts,
        "figures": figures,
        "drawn": _in_script(drawn),
        "styles": _styles(),
        "imports": _in_script({"imports": _modules()}),
        "first_script": _FIRST_SCRIPT,
        "plotly": _plotly() if has_charts else "",
        "nonce": nonce,
        "policy": _POLICY.format(nonce=nonce),
        "server": request.build_absolute_uri("/"),
        "now": timezone.now(),
    }
    name = f"{slugify(report.title)[:80] or f'report-{report.pk}'}.html"
    return HttpResponse(render_to_string("reports/file.html", context), headers=inert_headers(name))


def _in_script(data: object) -> str:
    """Returns JSON that cannot end the element that holds it."""
    return orjson.dumps(data).decode().replace("<", "\\u003c")


def _data_url(content: bytes, content_type: str) -> str:
    return f"data:{content_type};base64,{base64.b64encode(content).decode()}"


def _inlined(file: File) -> str:
    try:
        return _data_url(file.read(), file.content_type)
    except FileNotFoundError:  # It was deleted just now. Its block will say that it cannot load.
        return ""


def _static(path: str) -> Path:
    return Path(str(finders.find(path)))


def _styles() -> str:
    """Returns the style sheets in the order in which a report's page links them."""
    linked = re.findall(r"css/base/[\w-]+\.css", render_to_string("base.html"))
    paths = [*linked, *(f"css/{name}.css" for name in _STYLES)]
    return "".join(_static(path).read_text("utf-8") for path in paths)


def _modules() -> dict[str, str]:
    """Returns an import map of the page's own modules, which then import each other by name."""
    modules: dict[str, str] = {}
    waiting = [_FIRST_SCRIPT]
    for name in waiting:
        if name not in modules:
            source = _static(f"js/{name}").read_text("utf-8")
            waiting += _IMPORT.findall(source)
            modules[name] = _data_url(_IMPORT.sub(r"\1", source).encode(), "text/javascript")
    return modules


def _plotly() -> str:
    script = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    return re.sub(r"<(?=/script|!--)", r"\\x3C", script)
