"""Reads a page's HTML apart from how its template is laid out."""

import re


def condensed(html):
    """Returns the HTML on one line, with no whitespace between tags or just inside them."""
    html = re.sub(r"[ \n]+", " ", html)
    html = re.sub(r"(<\w[^<>]*?) ?> ?", r"\1>", html)
    return html.replace(" </", "</").replace("> <", "><")
