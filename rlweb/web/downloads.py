from django.conf import settings
from django.http import FileResponse, Http404


def download(path: str, name: str) -> FileResponse:
    """Of a file in the data folder."""
    try:
        file = (settings.DATA_DIR / path).open("rb")
    except FileNotFoundError:
        raise Http404(f"{path} is missing from the data folder.") from None
    return FileResponse(file, as_attachment=True, filename=name)
