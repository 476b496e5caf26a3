"""The formatters wrap neither text nor strings, so the limit on a line's length is checked here."""

import pytest

from tests.installation import ROOT

MAX_COLUMNS = 120


@pytest.mark.parametrize("folder", ["templates", "static"])
def test_no_line_is_longer_than_the_limit(folder):
    suffixes = {".html", ".css", ".js", ".svg"}
    paths = [path for path in (ROOT / folder).rglob("*") if path.suffix in suffixes]
    assert paths
    too_long = [
        f"{path.relative_to(ROOT)}:{number}"
        for path in paths
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), start=1)
        if len(line) > MAX_COLUMNS
    ]
    assert too_long == []
