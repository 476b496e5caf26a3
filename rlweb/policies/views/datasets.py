from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET, require_POST

from rlweb.accounts import access
from rlweb.accounts.authentication import user_of
from rlweb.datasets.selectors import datasets_of
from rlweb.policies import services
from rlweb.web.errors import conflicts_as_messages
from rlweb.web.parameters import takes
from trainer.algorithms import names_where


@takes("page")
@require_GET
def dataset_list(request: HttpRequest) -> HttpResponse:
    listed = datasets_of(user_of(request)).select_related("project").order_by("-pk")
    context = {
        "page": Paginator(listed, 50).get_page(request.GET.get("page")),
        "offline": names_where(lambda adapter: adapter.offline),
    }
    return render(request, "policies/datasets.html", context)


@require_POST
def delete(request: HttpRequest, pk: int) -> HttpResponse:
    recorded = datasets_of(user_of(request)).exclude(project=None)
    dataset = access.permitted_or_404(request, recorded, pk=pk)
    with conflicts_as_messages(request):
        services.delete_data_set(dataset, user_of(request))
    return redirect("datasets")
