import re
from pathlib import PurePath

from django import forms

from rlweb.accounts.models import Project, User
from rlweb.packages import services
from rlweb.packages.archives import MAX_ZIP_BYTES, read_zip
from rlweb.packages.contents import Unacceptable
from rlweb.packages.models import Package, Snapshot
from trainer.spec.blocks.code import PackageName

NAME = PackageName(pinnable=False)


def name_after(file: str) -> str:
    """Returns a package name made from a folder's or a zip's.

    A browser adds ` (2)` to a second copy.
    """
    stem = re.sub(r"(?i)( \(\d+\))?\.zip$", "", PurePath(file).name)
    return re.sub(r"[^\w.-]+", "-", stem).strip(".-")[:80] or "code"


def _name_field(default: str) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.TextInput({"placeholder": default}))


class _Named(forms.Form):
    def clean_name(self) -> str:
        try:
            return self.cleaned_data["name"] and NAME.clean(self.cleaned_data["name"])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class UploadForm(_Named):
    archive = forms.FileField(label="Zip", widget=forms.FileInput({"accept": ".zip"}))
    name = _name_field("after the zip")
    prefix = "upload"

    def save(self, user: User, project: Project | None) -> Snapshot | None:
        """Stores the zip as a snapshot. If it is refused, this adds the errors and returns None."""
        upload = self.cleaned_data["archive"]
        name = self.cleaned_data["name"] or name_after(upload.name)
        if Package.objects.filter(name=name).exclude(folder="").exists():
            self.add_error("name", f"{name} is a folder on the server. Choose another name.")
            return None
        try:
            return services.bring(user, name, read_zip(upload.read(MAX_ZIP_BYTES + 1)), project)
        except Unacceptable as error:
            self.add_error("archive", f"{upload.name}: {error}")
            return None


class FolderForm(_Named):
    folder = forms.CharField(max_length=1000, widget=forms.TextInput({"placeholder": "~/maze"}))
    name = _name_field("after the folder")
    prefix = "register"

    def save(self, user: User, project: Project | None) -> Snapshot | None:
        folder = self.cleaned_data["folder"]
        try:
            return services.register_folder(
                user, self.cleaned_data["name"] or name_after(folder), folder, project
            )
        except Unacceptable as error:
            self.add_error("folder", str(error))
            return None
