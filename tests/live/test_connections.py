from contextlib import closing
from http.client import HTTPConnection
from select import select
from urllib.parse import urlsplit

import pytest

pytestmark = pytest.mark.needs("redis-server")


def test_a_connection_outlasts_the_pause_of_a_client_that_polls(rlweb):
    with closing(HTTPConnection(urlsplit(rlweb.url).netloc)) as connection:
        connection.request("GET", "/healthz")
        connection.getresponse().read()
        closed, _, _ = select([connection.sock], [], [], 4)
    assert not closed
