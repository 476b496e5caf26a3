import pytest
from django.core.exceptions import ImproperlyConfigured

from rlweb.environment import Environment


@pytest.mark.parametrize(
    ("field", "typed", "value"),
    [
        ("url", " host:80/\n", "http://host:80"),
        ("network", "TLS-Proxy", "tls-proxy"),
        ("network", " ", "loopback"),
        ("requests_per_minute", "", 12_000),
        ("requests_per_minute", "60", 60),
        ("ray_autoscales", "Yes", True),
        ("ray_autoscales", "0", False),
        ("ray_token", "$secret", "$secret"),
        ("redis_url", "redis+socket:///run/redis.sock", "redis+socket:///run/redis.sock"),
        ("database_url", "postgres:///rlweb", "postgres:///rlweb"),
    ],
)
def test_a_variable_is_read_as_people_type_it(monkeypatch, field, typed, value):
    monkeypatch.setenv(f"RLWEB_{field.upper()}", typed)
    assert getattr(Environment.read(), field) == value


@pytest.mark.parametrize(
    ("variable", "typed"),
    [
        ("RLWEB_URL", "ftp://host"),
        ("RLWEB_JOB_URL", "http://host:0"),
        ("RLWEB_REQUESTS_PER_MINUTE", "-5"),
        ("RLWEB_REQUESTS_PER_MINUTE", "many"),
        ("RLWEB_WEB_PROCESSES", "0"),
        ("RLWEB_RAY_AUTOSCALES", "ture"),
        ("RLWEB_REDIS_URL", "cache:6380"),
        ("RLWEB_DATABASE_URL", "mysql://user:hunter2@host/name"),
        ("RLWEB_STORAGE_URL", "gs://bucket"),
    ],
)
def test_an_error_names_the_variable_and_not_its_value(monkeypatch, variable, typed):
    monkeypatch.setenv(variable, typed)
    with pytest.raises(ImproperlyConfigured, match=f"^{variable} must (be|look like) ") as raised:
        Environment.read()
    assert typed not in str(raised.value)
