import numpy as np
import pytest

from minmax_agent.claims.noise.radii import share, sum_radius


def test_the_shares_of_a_risk_add_up_to_no_more_than_it():
    head = sum(share(1.0, j) for j in range(1, 10_001))
    assert 0.99 < head + 4 * 10_000 * share(1.0, 10_000) <= 1  # the integral bounds the tail


@pytest.mark.parametrize(("factor", "holds"), [(1.0, True), (0.7, False)])
def test_the_radius_holds_for_a_log_that_stops_when_it_likes(factor, holds):
    sums = np.random.default_rng(0).standard_normal((1000, 2000)).cumsum(axis=1)
    counts = np.arange(1, 2001)
    radii = factor * sum_radius(0.1, np.log1p(counts)) * np.sqrt(counts + 1)
    assert ((np.abs(sums) > radii).any(axis=1).mean() <= 0.1) == holds
