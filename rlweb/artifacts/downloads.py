from django.http import FileResponse, Http404

from rlweb.artifacts.store import store


def download(key: str, name: str) -> FileResponse:
    """Returns a response that streams a stored file, to be saved under this name."""
    try:
        size, file = store().size(key), store().stream(key)
    except FileNotFoundError:
        raise Http404(f"{key} is missing from rlweb's stored files.") from None
    return FileResponse(file, as_attachment=True, filename=name, headers={"Content-Length": size})
