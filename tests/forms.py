"""What a browser would send for a page's form, less its buttons."""

from html.parser import HTMLParser


class _Form(HTMLParser):
    def __init__(self):
        super().__init__()
        self.sent, self.open, self.select, self.in_template = {}, None, None, False

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        self.in_template |= tag == "template"
        if self.in_template:
            return
        if attrs.get("type") == "checkbox":
            if "name" in attrs and "checked" in attrs:
                self.sent.setdefault(attrs["name"], []).append(attrs.get("value", "on"))
        elif (
            tag in ("input", "textarea", "select")
            and "name" in attrs
            and attrs.get("type") != "file"
        ):
            values = self.sent.setdefault(attrs["name"], [])
            values.append(attrs.get("value", ""))
            self.open = values if tag == "textarea" else None
            self.select = values if tag == "select" else None
        elif tag == "option" and "selected" in attrs:
            self.select[-1] = attrs.get("value", "")
            self.open = None if "value" in attrs else self.select

    def handle_data(self, data):
        if self.open:
            self.open[-1] += data.removeprefix("\n")

    def handle_endtag(self, tag):
        self.open = None
        self.in_template &= tag != "template"


def sent_by(page):
    form = _Form()
    form.feed(page)
    return form.sent
