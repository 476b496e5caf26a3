"""Users' bytes are served in ranges, and never as a page or a script."""

import io

import pytest
from django.http import Http404

from rlweb.artifacts.downloads import download, serve
from tests.builders import streamed

KEY = "runs/1/job-1/file.bin"


@pytest.fixture
def get(each_store, rf):
    each_store.put(KEY, io.BytesIO(b"..0123456789.."))

    def get(name="a.mp4", size=10, **headers):
        request = rf.get("/", headers=headers)
        return serve(request, KEY, name, offset=2, size=size, version="v1")

    return get


def test_a_range_is_counted_within_the_slice(get):
    for asked, content, described in [
        ("bytes=0-", "0123456789", "bytes 0-9/10"),
        ("bytes=2-4", "234", "bytes 2-4/10"),
        ("bytes=8-99", "89", "bytes 8-9/10"),
        ("bytes=-3", "789", "bytes 7-9/10"),
        ("bytes=-99", "0123456789", "bytes 0-9/10"),
    ]:
        response = get(Range=asked)
        assert (response.status_code, response["Content-Range"]) == (206, described)
        assert (streamed(response), int(response["Content-Length"])) == (content, len(content))
    for asked in ("bytes=10-", "bytes=-0"):
        assert get(Range=asked).status_code == 416
    for asked in ("", "bytes=-", "bytes=4-2", "bytes=0-1,4-5", "lines=1-2", f"bytes={'9' * 5000}-"):
        response = get(Range=asked)
        assert (response.status_code, streamed(response)) == (200, "0123456789")
    assert streamed(get(size=0, Range="bytes=0-")) == ""
    assert streamed(get(size=None)) == "0123456789.."


def test_a_browser_keeps_its_copy_only_while_the_version_holds(get):
    assert get(If_None_Match='"v1"').status_code == 304
    assert streamed(get(If_None_Match='"v0"')) == "0123456789"
    assert streamed(get(Range="bytes=8-", If_Range='"v1"')) == "89"
    assert streamed(get(Range="bytes=8-", If_Range='"v0"')) == "0123456789"


def test_only_types_that_hold_no_script_are_shown(get):
    for name, content_type, disposition in [
        ("plots/a.PNG", "image/png", 'inline; filename="a.PNG"'),
        ("a.csv", "text/plain; charset=utf-8", 'inline; filename="a.csv"'),
        ("a.svg", "image/svg+xml", 'attachment; filename="a.svg"'),
        ("a.html", "application/octet-stream", 'attachment; filename="a.html"'),
        ("a.js", "application/octet-stream", 'attachment; filename="a.js"'),
        ('a"\r\nb', "application/octet-stream", 'attachment; filename="a\\"__b"'),
    ]:
        response = get(name)
        streamed(response)
        assert response["Content-Type"] == content_type
        assert response["Content-Disposition"] == disposition
        assert response["X-Content-Type-Options"] == "nosniff"
        assert response["Content-Security-Policy"].startswith("sandbox allow-same-origin;")


def test_a_missing_file_is_a_404(each_store, rf):
    with pytest.raises(Http404):
        download(KEY, "a.zip")
    with pytest.raises(Http404):
        serve(rf.get("/"), KEY, "a.png", size=3)
