from datetime import timedelta

from django import forms
from django.contrib.auth.forms import PasswordChangeForm
from django.utils import timezone

from rlweb.accounts.models import Role, Token, User

_LIFETIMES = {"30": "In 30 days", "90": "In 90 days", "365": "In a year", "never": "Never"}


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, widget=forms.TextInput({"placeholder": "my laptop"}))
    expires = forms.ChoiceField(choices=_LIFETIMES, initial="90")
    read_only = forms.BooleanField(label="Read-only", required=False)

    def token_of(self, user: User) -> Token:
        given = self.cleaned_data
        token = Token(user=user, name=given["name"], is_read_only=given["read_only"])
        if given["expires"] != "never":
            token.expires_at = timezone.now() + timedelta(days=int(given["expires"]))
        return token


class NewPasswordForm(PasswordChangeForm):
    keep_tokens = forms.BooleanField(label="Do not revoke my tokens", required=False)


class RoleForm(forms.Form):
    username = forms.ModelChoiceField(
        User.objects.all(),
        to_field_name="username",
        widget=forms.TextInput({"autocomplete": "off"}),
        error_messages={
            "invalid_choice": "No one has this name. An administrator can invite them."
        },
    )
    role = forms.ChoiceField(choices=Role.choices, initial=Role.MEMBER, required=False)
