"""Number fields that take what the pages print: `10,000`, `1e4`, or a Unicode minus."""

from typing import Any

from django import forms
from rest_framework import serializers

from trainer.spec.numerals import read_number


def _read(value: Any, error_class: type[Exception], *, whole: bool) -> Any:
    """Returns the number in a text. Any other value is left for the field to judge."""
    if not isinstance(value, str):
        return value
    try:
        number = read_number(value)
    except ValueError as error:
        raise error_class(str(error)) from None
    if whole and isinstance(number, float):
        if not number.is_integer():
            raise error_class(f"Expected a whole number, not {value[:80]!r}.")
        return int(number)
    return number


class IntegerField(serializers.IntegerField):
    def to_internal_value(self, data: Any) -> int:
        return super().to_internal_value(_read(data, serializers.ValidationError, whole=True))


class FloatField(serializers.FloatField):
    def to_internal_value(self, data: Any) -> float:
        return super().to_internal_value(_read(data, serializers.ValidationError, whole=False))


class IntegerFormField(forms.IntegerField):
    """For Django's forms. It is a text input, since a browser's number input drops commas."""

    widget = forms.TextInput

    def to_python(self, value: Any) -> int | None:
        is_empty = value in self.empty_values
        return (
            None if is_empty else super().to_python(_read(value, forms.ValidationError, whole=True))
        )
