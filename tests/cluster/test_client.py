import json
from importlib.metadata import version

import pytest
from django.core.exceptions import ImproperlyConfigured

from rlweb.cluster.client import RayClient, RayUnavailable
from rlweb.datafolder import Wiring
from tests.servers import serving


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (
            200,
            json.dumps({"ray_version": "2.9.0"}),
            f"runs Ray 2.9.0, and rlweb needs {version('ray')}",
        ),
        (403, "", "Set RLWEB_RAY_TOKEN"),
        (200, "<html>", "is not Ray's Jobs API"),
    ],
)
def test_a_cluster_that_cannot_be_used_gets_one_message(status, body, cause):
    with (
        serving(lambda *_: (status, body.encode())) as url,
        pytest.raises(RayUnavailable, match=cause),
    ):
        RayClient(url, "token").nodes()


@pytest.mark.parametrize("typed", ["http://head:8265", "head:8265", " http://head:8265/\n"])
def test_an_address_as_people_type_it(monkeypatch, typed):
    monkeypatch.setenv("RLWEB_RAY_ADDRESS", typed)
    assert Wiring.given().ray_url == "http://head:8265"


@pytest.mark.parametrize("typed", ["ray://head:10001", "http://head:port"])
def test_an_address_of_another_kind_is_refused(monkeypatch, typed):
    monkeypatch.setenv("RLWEB_RAY_ADDRESS", typed)
    with pytest.raises(ImproperlyConfigured, match="must look like http://head:8265"):
        Wiring.given()
