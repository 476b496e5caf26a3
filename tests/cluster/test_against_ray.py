import socket
from collections import Counter

import pytest

from tests.installation import with_own_ray


@pytest.mark.ray
@pytest.mark.full
def test_the_planners_verdict_is_rays_own_on_100_random_specs():
    # A cluster made this way reports that statistics are off. This is where that report goes.
    with socket.create_server(("127.0.0.1", 0)) as sink:
        environment = {"RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{sink.getsockname()[1]}"}
        cases = with_own_ray(["-m", "tests.cluster.random_cases"], environment=environment)
    assert [case for case in cases if case["ready"] != (case["sort"] == "fits")] == []
    assert Counter(case["sort"] for case in cases) == {
        "fits": 45,
        "by totals only": 40,
        "not by totals": 15,
    }
