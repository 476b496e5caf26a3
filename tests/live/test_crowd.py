import pytest

from tests.reporting import crowd


@pytest.mark.full
@pytest.mark.needs("redis-server")
def test_fifty_runs_and_twenty_readers_meet_no_error_and_lose_no_point(rlweb):
    lost, taken = crowd(rlweb, seconds=20)
    assert (lost, len(taken["write"])) == (0, 50 * 20)
    assert len(taken["read"]) >= 20
