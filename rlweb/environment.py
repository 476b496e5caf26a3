"""The `RLWEB_*` environment variables: their types, defaults and checks."""

import os
from typing import Annotated, Literal
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, PositiveInt, ValidationError


def _url_of(*schemes: str) -> AfterValidator:
    """Checks a URL and keeps it as typed. pydantic's URL types would drop a default port."""

    def check(url: str) -> str:
        url = url.rstrip("/")
        if "://" not in url and "http" in schemes:
            url = f"http://{url}"
        parts = urlsplit(url)
        if parts.scheme not in schemes or parts.port == 0 or not (parts.netloc or parts.path):
            raise ValueError
        return url

    return AfterValidator(check)


HttpUrl = Annotated[str, _url_of("http", "https")]
Network = Annotated[Literal["loopback", "tls-proxy", "private"], BeforeValidator(str.lower)]


class Environment(BaseModel):
    """A field's description ends the error "VARIABLE must …". A URL that is not set is empty."""

    url: HttpUrl = Field("", alias="RLWEB_URL", description="look like http://host:8000")
    job_url: HttpUrl = Field("", alias="RLWEB_JOB_URL", description="look like http://host:8000")
    network: Network = Field(
        "loopback", alias="RLWEB_NETWORK", description="be loopback or tls-proxy or private"
    )
    requests_per_minute: PositiveInt = Field(
        12_000,
        alias="RLWEB_REQUESTS_PER_MINUTE",
        description="be a whole number above 0, such as 12000",
    )
    web_processes: int | None = Field(
        None, ge=1, le=64, alias="RLWEB_WEB_PROCESSES", description="be a whole number from 1 to 64"
    )
    media_mb_per_run: PositiveInt = Field(
        2000, alias="RLWEB_MEDIA_MB_PER_RUN", description="be a whole number above 0, such as 2000"
    )
    files_per_run: int = Field(
        5000,
        ge=0,
        le=15_000,
        alias="RLWEB_FILES_PER_RUN",
        description="be a whole number from 0 to 15000",
    )
    file_mb_per_run: PositiveInt = Field(
        2000, alias="RLWEB_FILE_MB_PER_RUN", description="be a whole number above 0, such as 2000"
    )
    file_mb: PositiveInt = Field(
        500, alias="RLWEB_FILE_MB", description="be a whole number above 0, such as 500"
    )
    policy_host: str = Field("127.0.0.1", alias="RLWEB_POLICY_HOST")
    ray_address: HttpUrl = Field(
        "",
        alias="RLWEB_RAY_ADDRESS",
        description="look like http://head:8265, the address of Ray's dashboard and Jobs API",
    )
    ray_token: str = Field("", alias="RLWEB_RAY_TOKEN", repr=False)
    ray_autoscales: bool = Field(False, alias="RLWEB_RAY_AUTOSCALES", description="be 1 or 0")
    redis_url: Annotated[str, _url_of("redis", "rediss", "redis+socket")] = Field(
        "", alias="RLWEB_REDIS_URL", description="look like redis://host:6379/0"
    )
    database_url: Annotated[str, _url_of("postgres", "postgresql")] = Field(
        "",
        alias="RLWEB_DATABASE_URL",
        repr=False,
        description="look like postgres://user:password@host:5432/name",
    )
    storage_url: Annotated[str, _url_of("s3")] = Field(
        "", alias="RLWEB_STORAGE_URL", description="look like s3://bucket/prefix"
    )

    @classmethod
    def read(cls) -> "Environment":
        """Reads the variables. A blank one counts as not set."""
        given = {name: value.strip() for name, value in os.environ.items() if value.strip()}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            # The value is not repeated, since it may hold a password.
            variable = error.errors()[0]["loc"][0]
            rules = {field.alias: field.description for field in cls.model_fields.values()}
            raise ImproperlyConfigured(f"{variable} must {rules[str(variable)]}.") from None
