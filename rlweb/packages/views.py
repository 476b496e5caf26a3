from http import HTTPStatus

from django.conf import settings
from django.contrib import messages
from django.db.models import Count, Max
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_GET, require_http_methods

from rlweb.accounts.access import may_change, project_for, project_in
from rlweb.accounts.authentication import user_of
from rlweb.accounts.selectors import changeable_by
from rlweb.packages import comparison, selectors, services
from rlweb.packages.archives import write_zip
from rlweb.packages.forms import FolderForm, UploadForm
from rlweb.packages.models import BRING_CODE
from rlweb.web.errors import InvalidInput
from rlweb.web.parameters import takes

SNAPSHOTS_SHOWN = 30


@takes("name", "project")
@require_http_methods(["GET", "POST"])
def package_list(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    upload = UploadForm(initial={"name": request.GET.get("name")})
    folder = FolderForm()
    if request.method == "POST":
        services.require_permission(user)
        project = project_in(request)
        project_for(user, project)
        sent: UploadForm | FolderForm
        if "register" in request.POST:
            sent = folder = FolderForm(request.POST)
        else:
            sent = upload = UploadForm(request.POST, request.FILES)
        if sent.is_valid() and (snapshot := sent.save(user, project)):
            return redirect(snapshot.package)
    packages = selectors.packages_of(user).annotate(
        count=Count("snapshots"), at=Max("snapshots__brought_at")
    )
    context = {
        "packages": packages.select_related("project").order_by("-at"),
        "upload": upload if user.has_perm(BRING_CODE) and changeable_by(user) else None,
        "folder": folder if user.is_superuser else None,
        "example": settings.EXAMPLES / "rendezvous",
    }
    status = HTTPStatus.BAD_REQUEST if request.method == "POST" else HTTPStatus.OK
    return render(request, "packages/list.html", context, status=status)


@takes("file")
@require_GET
def package_page(request: HttpRequest, reference: str) -> HttpResponse:
    path = request.GET.get("file")
    user = user_of(request)
    try:
        if "@" not in reference:
            own = selectors.packages_of(user).filter(project__in=changeable_by(user))
            services.refresh(reference, user, own)
    except InvalidInput as error:
        messages.error(request, str(error).partition(": ")[2])
    snapshot = selectors.snapshot_or_404(user, reference)
    if path is not None and path not in snapshot.files:
        raise Http404
    package = selectors.parsed(snapshot)
    history = selectors.snapshots_of(snapshot.package.name)
    text = None if path is None else comparison.text_of(snapshot, path)
    context = {
        "snapshot": snapshot,
        "reference": reference,
        "is_latest": snapshot == history.first(),
        "history": history[:SNAPSHOTS_SHOWN],
        "files": [(name, size) for name, (_, size) in snapshot.files.items()],
        "names": [(name, role) for name, role in package.names().items() if role],
        "faults": {file.path: file.error for file in package.modules.values() if file.error},
        "specs": [(name, data.get("name")) for name, data in selectors.specs_in(snapshot)],
        "path": path,
        "lines": None if text is None else text.splitlines(),
        "may_bring": user.has_perm(BRING_CODE) and may_change(request, snapshot.package),
    }
    return render(request, "packages/package.html", context)


@require_GET
def download(request: HttpRequest, reference: str) -> HttpResponse:
    snapshot = selectors.snapshot_or_404(user_of(request), reference)
    name = snapshot.package.name
    files = {path: selectors.content_of(snapshot, path) for path in snapshot.files}
    disposition = content_disposition_header(as_attachment=True, filename=f"{name}.zip")
    headers = {"Content-Disposition": disposition}
    return HttpResponse(write_zip(files), content_type="application/zip", headers=headers)
