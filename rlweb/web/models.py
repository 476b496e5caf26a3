from django.db import models


class Submission(models.Model):
    """A form that has been sent, and the answer that it got. See `once.py`."""

    digest = models.CharField(primary_key=True, max_length=64)
    answer = models.TextField(blank=True, help_text="Encrypted. Empty while it is being handled.")
    expires_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.digest
