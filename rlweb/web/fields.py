import json
from typing import Any

from django.db import models


class DataField(models.JSONField):
    """JSON, stored as text.

    PostgreSQL's jsonb reorders keys, and the order of a spec's or a Dict space's has meaning.
    """

    def db_type(self, connection: Any) -> str:
        return "text"

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> str:
        return json.dumps(value)
