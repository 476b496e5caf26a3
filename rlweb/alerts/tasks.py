from rlweb.alerts import services, webhooks
from rlweb.celery import app


@app.task
def review() -> None:
    services.review_live()


@app.task
def deliver() -> None:
    services.announce_ends()
    webhooks.deliver_due()
    services.review_ended()
