from typing import Any

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.urls import reverse
from django.utils import timezone


class User(AbstractUser):
    pass


class Role(models.TextChoices):
    VIEWER = "viewer"
    MEMBER = "member"
    OWNER = "owner"


class Project(models.Model):
    """Every run belongs to one."""

    name = models.CharField(max_length=100, unique=True)
    is_default = models.BooleanField(default=False, editable=False)
    everyone = models.CharField(
        "everyone else is",
        max_length=10,
        blank=True,
        choices=[("", "kept out"), (Role.VIEWER, "a viewer"), (Role.MEMBER, "a member")],
        help_text="Whoever can sign in, and has no role of their own here.",
    )
    sources: "models.ManyToManyField[Project, Any]" = models.ManyToManyField(
        "self",
        symmetrical=False,
        blank=True,
        related_name="borrowers",
        verbose_name="may use the code and checkpoints of",
        help_text="Besides its own, and those of projects that are open to everyone.",
    )
    cpu_limit = models.PositiveIntegerField(
        "CPU limit", null=True, blank=True, help_text="For all of its jobs at once. Empty for none."
    )
    gpu_limit = models.PositiveIntegerField("GPU limit", null=True, blank=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(
                fields=["is_default"],
                condition=models.Q(is_default=True),
                name="one_default_project",
            ),
        )

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.pk])

    @property
    def limits(self) -> dict[str, int]:
        both = {"CPU": self.cpu_limit, "GPU": self.gpu_limit}
        return {name: most for name, most in both.items() if most is not None}


class Membership(models.Model):
    project = models.ForeignKey(Project, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)

    class Meta:
        constraints = (models.UniqueConstraint(fields=["user", "project"], name="one_role_each"),)

    def __str__(self) -> str:
        return f"{self.user}, {self.role} of {self.project}"


class Token(models.Model):
    """An API token. Only its digest is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100, help_text="What it is for.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    is_read_only = models.BooleanField("read-only", default=False)
    expires_at = models.DateTimeField("expires", null=True, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    last_used_at = models.DateTimeField(null=True, editable=False)

    def __str__(self) -> str:
        return self.name

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class Action(models.Model):
    """Who did what. It holds names, so that it outlives all that it speaks of."""

    at = models.DateTimeField("when", auto_now_add=True)
    who = models.CharField(max_length=150, db_index=True)
    verb = models.CharField("did", max_length=20, db_index=True)
    what = models.CharField(max_length=300)
    project = models.CharField(max_length=100)

    def __str__(self) -> str:
        return f"{self.who} {self.verb} {self.what}"


class SignInLink(models.Model):
    """Signs its user in once."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"sign-in link of {self.user}"
