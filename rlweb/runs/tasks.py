from rlweb.celery import app
from rlweb.runs.services import deletion, files
from rlweb.web.passes import in_steps


@app.task
def remove_discarded() -> None:
    files.remove_discarded()


@app.task
def remove_deleted() -> None:
    in_steps(deletion.remove_some)
