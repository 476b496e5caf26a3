from collections.abc import Callable

from django.http import Http404, HttpRequest, HttpResponse

Handler = Callable[[HttpRequest], HttpResponse]


def refuse_nul(get_response: Handler) -> Handler:
    """PostgreSQL cannot even be asked for a name that holds one."""

    def handle(request: HttpRequest) -> HttpResponse:
        if "\0" in request.path or any("\0" in str(each) for each in request.GET.values()):
            raise Http404
        return get_response(request)

    return handle
