import numpy as np
import pytest
from scipy.special import ndtr

from minmax_agent import Batch, Lipschitz
from minmax_agent.bounds.cells.drift import padded_step
from minmax_agent.bounds.cells.smoothing import Smoothing
from minmax_agent.claims.premises import Premises
from minmax_agent.geometry.grid import Grid

BOX = ([-1.0, -np.inf], [1.3, 1.0])


def smoothing_of(grid, **claims):
    batch = Batch([[0.0, 0.0]], [0], [0.0], [[0.0, 0.0]])
    premises = Premises(batch, Lipschitz(1, 1, **claims))
    return Smoothing(premises, grid, padded_step(premises, grid.low, grid.high))


def uneven_grid(rng, count):
    return Grid([np.sort(np.append(rng.uniform(-1, 1, count), [-1, 1])) for _ in range(2)])


def floors_at(smoothing, floors, points):
    reach = smoothing.widening
    return np.array([smoothing.means.least_over(floors, p - reach, p + reach, 0) for p in points])


def worth(grid, values, outside, box, states, seen):
    """The value of true states that are observed as `seen`."""
    cells, inside = grid.locate(np.clip(seen, *box))
    return np.where(inside, values[cells], outside) * ((box[0] <= states) & (states <= box[1])).all(
        1
    )


@pytest.mark.parametrize("noise", [(0.1, 0.03), (0.0, 0.2), (1e-4, 1.5)])
@pytest.mark.parametrize("box", [None, BOX])
@pytest.mark.parametrize("tolerance", [0.0, 0.3])
def test_floors_lie_below_the_exact_expectation(noise, box, tolerance):
    rng = np.random.default_rng(0)
    grid = uneven_grid(rng, 30)
    smoothing = smoothing_of(grid, noise=noise, noise_tolerance=tolerance, continues_in=box)
    values, points = rng.uniform(-1, 1, grid.size), rng.uniform(-1.6, 1.6, (300, 2))
    pieces = Grid([np.concatenate([[-99], axis, [1.3, 99]]) for axis in grid.edges])
    centres = pieces.centres(np.arange(pieces.size))
    table = worth(grid, values, -2.0, box or (-np.inf, np.inf), centres, centres)
    sigmas = np.maximum(noise, 1e-12) * (1 + tolerance * rng.choice([-1, 1], points.shape))
    chances = [np.diff(ndtr((pieces.edges[j] - points[:, [j]]) / sigmas[:, [j]])) for j in range(2)]
    exact = np.einsum("ni,ij,nj->n", chances[0], table.reshape(pieces.shape), chances[1])
    floors = floors_at(smoothing, smoothing.floors(values, -2.0), points)
    assert (floors <= exact + 1e-12).all()
    assert np.median(exact - floors) < 1  # the values are rough, and span 3


def test_a_smooth_value_loses_about_a_cell():
    grid = Grid([np.linspace(-1, 1, 201)] * 2)
    smoothing, centres = smoothing_of(grid, noise=0.05), grid.centres(np.arange(grid.size))
    floors = smoothing.floors(-(centres**2).sum(axis=1), -100.0)
    found = floors_at(smoothing, floors, np.array([[0.201, 0.001]]))[0]
    assert found == pytest.approx(-(0.201**2) - 2 * 0.05**2, abs=0.006)


def test_errors_chosen_after_the_noise_do_no_better():
    rng = np.random.default_rng(1)
    grid = uneven_grid(rng, 60)
    smoothing = smoothing_of(grid, noise=0.1, state_error=0.03, continues_in=BOX)
    values = rng.uniform(0.5, 1, grid.size) * (rng.random(grid.size) > 0.05)
    points = rng.uniform(-1, 1, (20, 2))
    for point, floor in zip(
        points, floors_at(smoothing, smoothing.floors(values, 0.2), points), strict=True
    ):
        states, least = point + 0.1 * rng.standard_normal((1000, 2)), np.inf
        for angle in np.arange(8) * np.pi / 4:
            push = 0.03 * np.array([np.cos(angle), np.sin(angle)])
            least = np.minimum(
                least, worth(grid, values, 0.2, BOX, states + push, states + 2 * push)
            )
        assert floor <= least.mean() + 0.03
