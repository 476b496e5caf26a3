from typing import Any

from django.contrib import admin
from django.contrib.auth.admin import UserAdmin
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

from rlweb.accounts import services
from rlweb.accounts.models import Token, User

admin.site.register(User, UserAdmin)


@admin.register(Token)
class TokenAdmin(admin.ModelAdmin[Token]):
    list_display = ("name", "user", "created_at", "last_used_at")
    list_filter = ("user", "last_used_at")
    search_fields = ("name", "user__username")

    def get_readonly_fields(
        self, request: HttpRequest, obj: Token | None = None
    ) -> tuple[str, ...]:
        return ("user", "created_at", "last_used_at") if obj else ()

    def save_model(self, request: HttpRequest, obj: Token, form: Any, change: bool) -> None:
        if change:
            obj.save()
        else:
            request.META["rlweb.new_token"] = services.issue_token(obj)

    def response_add(
        self, request: HttpRequest, obj: Token, post_url_continue: str | None = None
    ) -> HttpResponse:
        """Shown in this one reply. A message would pass through the session table."""
        secret = request.META["rlweb.new_token"]
        context = {**self.admin_site.each_context(request), "title": obj.name, "secret": secret}
        return TemplateResponse(request, "accounts/new_token.html", context)
