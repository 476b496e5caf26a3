from rlweb.celery import app
from rlweb.scripts.services import actions


@app.task
def remove_unused_variables() -> None:
    actions.remove_unused_variables()
