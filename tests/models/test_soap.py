import numpy as np
import pytest

from minmax_agent.models import soap


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e30])
def test_training_goes_on_after_a_gradient_that_overflowed(wild):
    layers = (np.ones((1, 3, 2), dtype=np.float32),)
    moments = soap.initial_moments(layers)
    layers, moments = soap.descend(layers, (wild * layers[0],), moments, 0.01)
    for _ in range(40):  # on the sum of squares
        layers, moments = soap.descend(layers, layers, soap.rotated(moments), 0.02)
    assert np.abs(layers[0]).max() < 0.9
