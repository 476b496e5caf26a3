import io
import time
from pathlib import Path

from rlweb.files import services
from rlweb.files.models import File
from rlweb.runs.services import files
from tests.builders import sent_file, tiny
from tests.files import zipped
from trainer.report.outputs import OutputFile

FAILING = """
def on_train_result(**_):
    with open("why.txt", "w") as file:
        file.write("It failed.")
    raise ValueError
"""


def written(job, path, content, *, folder="0" * 32, node="head", owner=""):
    """Stores a file as its job would, and returns its row, or None if it was not kept."""
    _, sent = sent_file(content, "bin")
    files.receive_part(job, sent.name, 0, io.BytesIO(content))
    files.complete_upload(job, sent)
    where = {"folder": folder, "node": node, "owner": owner, "path": path}
    services.receive(
        job, [OutputFile(size=sent.size, modified_ns=time.time_ns(), file=sent, **where)]
    )
    return File.objects.filter(job=job, folder=folder, path=path).first()


def writing_spec(rlweb, callbacks="writing.on_train_result", **options):
    """Returns a spec whose code is in writing.py, which this uploads."""
    source = Path(__file__).with_name("writing.py").read_bytes()
    package = zipped({"writing.py": source, "failing.py": FAILING})
    assert rlweb.api("POST", "packages/writing", data=package).ok
    code = {"package": "writing", "wrappers": ["writing.Noting"], "callbacks": [callbacks]}
    return tiny("CartPole-v1", top={"code": code}, **options)


def texts_of(rlweb, route):
    """Returns what each file of a run or a script holds, from a real installation."""
    listed = rlweb.api("GET", f"{route}/files").json()
    return {file["path"]: rlweb.session.get(file["url"]).text for file in listed}
