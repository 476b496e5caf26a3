from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from rlweb.accounts.scoped_admin import ForAdministrators
from rlweb.alerts import webhooks
from rlweb.alerts.models import Delivery, Webhook


@admin.register(Webhook)
class WebhookAdmin(ForAdministrators[Webhook]):
    list_display = ("name", "project", "on_finished", "on_failed", "on_warning")
    actions = ("send_a_test",)

    @admin.action(description="Send a test to selected webhooks", permissions=["change"])
    def send_a_test(self, request: HttpRequest, chosen: QuerySet[Webhook]) -> None:
        for webhook in chosen:
            webhooks.send_a_test(webhook)
        self.message_user(request, "It goes out within seconds. The answer is under Deliveries.")


@admin.register(Delivery)
class DeliveryAdmin(ForAdministrators[Delivery]):
    list_display = (
        "subject",
        "webhook",
        "created_at",
        "is_delivered",
        "attempts",
        "outcome",
        "due_at",
    )
    list_filter = ("webhook", "is_delivered")
    ordering = ("-created_at",)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Delivery | None = None) -> bool:
        return False
