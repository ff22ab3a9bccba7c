import numpy as np
import pytest

from minmax_agent import MinMaxAgent
from minmax_agent.plots.figures import save_figure
from minmax_agent.plots.proofs import proved_return
from tests.systems import RandomSystem


def fit(width, method="feedback", dynamics=0.5):
    system = RandomSystem(0, width, dynamics=dynamics)
    options = {"memory_budget": 3e5} if method == "feedback" else {}
    return MinMaxAgent(4, system.lipschitz(), method=method, **options).fit(system.batch(200))


def test_the_picture_is_the_bound_on_the_chosen_slice(tmp_path):
    agent = fit(3)
    figure = proved_return(agent, (2, 0), through=[0, 0.4, 0], names=["$a^$", "b", "c"])
    grid, picture = agent.fitted.planner.grid, figure.axes[0].collections[0].get_array()
    assert picture[0, -1] == agent.plan([grid.low[0], 0.4, grid.high[2]]).lower
    assert figure.axes[0].get_xlabel() == "c"
    save_figure(figure, tmp_path / "proof.png")


def test_one_coordinate_gives_a_curve():
    agent = fit(1)
    states, lower = proved_return(agent).axes[0].lines[0].get_data()
    assert np.array_equal(lower, agent.plan(states[:, None]).lower)


def test_nothing_proved_still_draws(tmp_path):
    figure = proved_return(fit(2, dynamics=1e4))
    assert figure.axes[0].collections[0].get_array().count() == 0
    save_figure(figure, tmp_path / "proof.png")


@pytest.mark.parametrize(
    "options",
    [{"coordinates": (0, 0)}, {"coordinates": (0, 2)}, {"names": "a"}, {"through": [0, 0, 0]}],
)
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        proved_return(fit(2), **options)


def test_other_methods_are_refused():
    with pytest.raises(ValueError, match='needs method="feedback"'):
        proved_return(fit(2, "cgrl"))
