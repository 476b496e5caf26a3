"""What fills the data folder and the store, for the admin panel. It reads no table of points."""

import shutil
from pathlib import Path

from django.conf import settings
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.db.models import Count, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_GET

from rlweb.artifacts.store import CODE, DATASETS, REPORTS, RUNS, store
from rlweb.files.models import File
from rlweb.media.models import Track
from rlweb.policies.models import OnnxModel, Replay
from rlweb.runs.models import Checkpoint
from rlweb.runs.selectors.checkpoints import total_bytes


def _size_of(*paths: Path) -> int:
    return sum(path.stat().st_size for path in paths if path.is_file())


def _database() -> int:
    if connection.vendor == "sqlite":
        return _size_of(*settings.DATA_DIR.glob("rlweb.sqlite3*"))
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0]


@require_GET
def disk_page(request: HttpRequest) -> HttpResponse:
    if not request.user.is_superuser:
        raise PermissionDenied("Only an administrator sees the disk, since all projects share it.")
    folder = settings.DATA_DIR
    sums = {"size": total_bytes(), "count": Count("pk")}
    replays = {key for pair in Replay.objects.values_list("trace", "video") for key in pair}
    projects = Checkpoint.objects.values("job__run__project__name").annotate(**sums)
    deleted = Checkpoint.objects.filter(job__run__is_deleted=True).aggregate(**sums)["size"]
    runs = (
        Checkpoint.objects.filter(job__run__is_deleted=False)
        .values("job__run", "job__run__name")
        .annotate(**sums)
    )
    context = {
        "title": "Disk use",
        "folder": folder,
        "bucket": settings.STORAGE_URL,
        "disk": shutil.disk_usage(folder),
        "parts": {
            "The database, with metrics, episodes and runs' logs": _database(),
            "Checkpoints": Checkpoint.objects.aggregate(size=Sum("size", default=0))["size"],
            "Replay buffers": Checkpoint.objects.aggregate(n=Sum("buffer_size", default=0))["n"],
            "Replays": sum(size for key, size in store().files_in(RUNS) if key in replays),
            "Images, videos and text": Track.objects.aggregate(n=Sum("size", default=0))["n"],
            "ONNX exports": OnnxModel.objects.aggregate(size=Sum("size", default=0))["size"],
            "Files that runs wrote": File.objects.aggregate(size=Sum("size", default=0))["size"],
            "Recorded data sets": sum(size for _, size in store().files_in(DATASETS)),
            "Files of frozen reports": sum(size for _, size in store().files_in(REPORTS)),
            "Code packages": sum(size for _, size in store().files_in(CODE)),
            "The server's logs": _size_of(*(folder / "logs").glob("*")),
        }.items(),
        "deleted": deleted,
        "projects": projects.order_by("-size"),
        "runs": runs.order_by("-size")[:20],
    }
    return render(request, "admin/disk.html", admin.site.each_context(request) | context)
