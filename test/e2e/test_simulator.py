"""The simulator's account of an exchange in which every rank reads every rank's key."""

import pytest
from bench.simulated import simulate


@pytest.mark.parametrize("exchange, cpus, seconds", [
    ("library", 3, 12), ("library", 1, 36), ("socket", 4, 12), ("socket", 2, 18),
    ("socket", 1, 36)])
def test_the_gets_of_three_ranks_share_their_hosts_cpus(exchange, cpus, seconds):
    """Each rank reads 12 keys, at a simulated second each."""
    step = simulate(hosts=4, ranks_per_host=3, exchange=exchange, cpus_per_host=cpus,
                    library_get=1e6, thread_get=1e6, loop_get=1e6)
    assert step["all_read"] - step["first_fence"] == pytest.approx(seconds)
