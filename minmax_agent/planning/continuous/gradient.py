"""Training an actor on the gradient of short roll-outs (after Xu et al., 2022). It loads JAX.

The actor climbs the return of a few steps in the cautious model, plus a critic's value of the
last state. The critic learns those returns. A roll-out carries on from where it stopped, so that
both learn where the actor goes, and now and then starts afresh from a logged state.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from minmax_agent.arrays import Array, Floats, Ints
from minmax_agent.models import soap
from minmax_agent.models.networks import Layers, Tensor, forward, initial_layers
from minmax_agent.planning.continuous.actor import Actor, inputs_of
from minmax_agent.planning.continuous.caution import CautiousModel
from minmax_agent.planning.local_model.values import Objective
from minmax_agent.runtime.progress import track


class Reach(NamedTuple):
    """How far roll-outs follow the model."""

    length: int  # steps, through which the gradient flows
    rollouts: int  # in one update
    lifetime: int  # the mean number of steps until a fresh start
    gamma: float  # at most: a longer view magnifies the critic's errors, which the actor chases
    actor_rate: float
    critic_rate: float
    exploration: float  # the standard deviation of the noise on actions, at first
    wariness: float  # divides the tolerated disagreement
    leeway: float  # standard deviations by which a state may pass its logged range freely


# A precise model is followed far. A rough one is exploited within a few steps, so roll-outs keep
# near the logged states, and to where the members agree well.
FAR = Reach(16, 64, 150, 0.975, 0.005, 0.002, 0.1, 1.0, 0.0)
NEAR = Reach(4, 64, 5, 0.95, 0.006, 0.004, 0.6, 4.0, 1.5)
POLISHING = NEAR._replace(lifetime=12, actor_rate=0.002, exploration=0.3)  # of what NEAR found
# An end has almost no gradient, so only roll-outs that reach the critic first learn to avoid it.
BRIEF = Reach(4, 64, 150, 0.975, 0.006, 0.004, 0.2, 1.0, 0.0)

_CHUNK = 25  # updates in one compiled call, between which Ctrl-C and progress get through
_ENDLESS = 1e9  # steps left
_OPENINGS = 0.3  # the share of fresh starts that are those of episodes
_RICHEST = 1e3  # standard rewards a step, more than any policy keeps up
_STEEPEST = 4  # times the typical gradient, at which that of a chaotic roll-out is cut
_SATURATION = 1e-3  # the weight that keeps actions off their limits, where gradients vanish


class _States(NamedTuple):
    points: Tensor  # (..., d)
    left: Tensor  # (...) steps

    def inputs(self) -> Tensor:
        return inputs_of(self.points, 1 / jnp.maximum(self.left, 1))


class _Learner(NamedTuple):
    actor: Layers
    critic: Layers
    moments: tuple[tuple[soap.Moments, ...], ...]  # of those two
    level: Tensor  # (2,) the running mean and spread of returns, which scale the critic
    states: _States  # where the roll-outs stand


class _Settings(NamedTuple):
    reach: Reach
    gamma: float
    floor: float
    worst_reward: float
    remaining: float  # the share of the training, with which rates and exploration fade


class _Rollouts(NamedTuple):
    """Of T steps, from each of n starts."""

    states: _States  # (T + 1, n)
    alive: Tensor  # (T + 1, n) the chance of getting there
    returns: Tensor  # (T, n) from there on


def climb(
    model: CautiousModel,
    actor: Actor,
    points: Floats,
    openings: Ints,
    objective: Objective,
    reach: Reach,
    updates: int,
    seed: int,
) -> Actor:
    """Improve an actor of one member, from logged `points`, of which `openings` start episodes."""
    rng, horizon = np.random.default_rng(seed), objective.horizon
    count = reach.rollouts
    corners = model.corners + reach.leeway * np.array([[-1], [1]], np.float32)
    model = model._replace(tolerances=model.tolerances / reach.wariness, corners=corners)

    def starts(*shape: int) -> _States:
        opens = rng.random(shape) < _OPENINGS
        rows = np.where(opens, rng.choice(openings, shape), rng.integers(len(points), size=shape))
        left = np.full(shape, _ENDLESS)
        if horizon is not None:
            left = np.where(opens, horizon, rng.integers(1, horizon + 1, shape))
        return _States(points[rows].astype(np.float32), left.astype(np.float32))

    units, action_count = actor.layers[0].shape[-1], actor.layers[-1].shape[-1] // 2
    critic = initial_layers((points.shape[1] + 1, units, units, 1), 1, rng)
    moments = soap.initial_moments(actor.layers), soap.initial_moments(critic)
    learner = _Learner(actor.layers, critic, moments, np.array([0, 1], np.float32), starts(count))
    objective = objective._replace(gamma=min(objective.gamma, reach.gamma))
    chunks = -(-updates // _CHUNK)
    for chunk in track(range(chunks), "Planning"):
        settings = _Settings(
            reach, objective.gamma, objective.floor(0), objective.worst_reward, 1 - chunk / chunks
        )
        noise = rng.standard_normal((_CHUNK, reach.length, count, action_count), np.float32)
        draws = rng.random((_CHUNK, reach.length + 1, count), np.float32)
        learner = _updates(model, settings, learner, (starts(_CHUNK, count), noise, draws))
        learner = learner._replace(moments=tuple(map(soap.rotated, learner.moments)))
    return Actor(tuple(map(np.array, learner.actor)))


@jax.jit
def _updates(
    model: CautiousModel,
    settings: _Settings,
    learner: _Learner,
    given: tuple[_States, Array, Array],
) -> _Learner:
    def update(learner: _Learner, given: tuple[_States, Array, Array]) -> tuple[_Learner, None]:
        fresh, noise, draws = given
        gradients, played = jax.grad(_actor_loss, has_aux=True)(
            learner.actor, model, settings, learner, noise, draws[1:]
        )
        rate = settings.reach.actor_rate * settings.remaining
        actor, of_actor = soap.descend(learner.actor, gradients, learner.moments[0], rate)
        critic, of_critic, level = _regress(learner, played, settings)

        goes_on = draws[0] < (1 - len(noise) / settings.reach.lifetime) * played.alive[-1]
        states = _States(
            jnp.where(goes_on[:, None], played.states.points[-1], fresh.points),
            jnp.where(goes_on, played.states.left[-1], fresh.left),
        )
        return _Learner(actor, critic, (of_actor, of_critic), level, states), None

    return jax.lax.scan(update, learner, given)[0]


def _actor_loss(
    layers: Layers,
    model: CautiousModel,
    settings: _Settings,
    learner: _Learner,
    noise: Tensor,
    draws: Tensor,
) -> tuple[Tensor, _Rollouts]:
    length, count = draws.shape
    left = learner.states.left - jnp.arange(length + 1)[:, None]

    def step(points: Tensor, given: tuple[Tensor, ...]) -> tuple[Tensor, tuple[Tensor, ...]]:
        clocks, noise, draws = given
        actions = Actor(layers).predict(points, clocks)[0]
        tried = jnp.clip(actions + settings.reach.exploration * settings.remaining * noise, -1, 1)
        reached, arrivals = model.move(points, tried, draws)
        return _with_gradient_cut(reached), (actions, tried, reached, arrivals)

    first, given = learner.states.points, (1 / jnp.maximum(left[:-1], 1), noise, draws)
    actions, tried, reached, arrivals = jax.lax.scan(step, first, given)[1]
    states = _States(jnp.concat([first[None], reached]), left)
    flat = (
        part.reshape(*part.shape[:-3], length * count, -1)
        for part in (states.points[:-1], tried, reached, arrivals.swapaxes(0, 1))
    )
    outcome = model.assess(*flat)
    rewards = jnp.maximum(outcome.rewards - outcome.penalties, 2 * settings.worst_reward)
    rewards, ends, risks = (
        jnp.reshape(x, (length, count)) for x in (rewards, outcome.ends, outcome.risks)
    )
    going = (1 - ends) * (left[1:] > 0)

    mean, spread = learner.level
    values = mean + spread * forward(learner.critic, states.inputs()[-1])[0, :, 0]
    # A critic that learns from its own impossible values diverges.
    values = jnp.clip(
        values, *jnp.array([2 * settings.worst_reward - 1, _RICHEST]) / (1 - settings.gamma)
    )

    def back(later: Tensor, given: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        reward, going, risk = given
        total = reward + settings.gamma * going * later
        total -= risk * jnp.maximum(total - settings.floor, 1)  # a risk never pays
        return total, total

    returns = jax.lax.scan(back, values, (rewards, going, risks), reverse=True)[1]
    alive = jnp.cumprod(
        jax.lax.stop_gradient(jnp.concat([jnp.ones((1, count)), going * (1 - risks)])), axis=0
    )
    loss = -returns[0].mean() / spread - _SATURATION * jnp.log(1.0001 - actions**2).mean()
    return loss, _Rollouts(states, alive, returns)


def _regress(
    learner: _Learner, played: _Rollouts, settings: _Settings
) -> tuple[Layers, tuple[soap.Moments, ...], Tensor]:
    """One step of the critic towards the returns: its layers, its moments and its level."""
    weights, returns = played.alive[:-1].ravel(), played.returns.ravel()
    mean = jnp.average(returns, weights=weights)
    spread = jnp.sqrt(jnp.average((returns - mean) ** 2, weights=weights)) + 0.1
    level = learner.level + 0.02 * (jnp.array([mean, spread]) - learner.level)
    inputs, targets = played.states.inputs()[:-1], (returns - level[0]) / level[1]

    def loss(critic: Layers) -> Tensor:
        values = forward(critic, inputs.reshape(len(targets), -1))[0, :, 0]
        return (weights * (values - targets) ** 2).mean()

    rate = settings.reach.critic_rate * (0.2 + 0.8 * settings.remaining)
    gradients = jax.grad(loss)(learner.critic)
    return *soap.descend(learner.critic, gradients, learner.moments[1], rate), level


@jax.custom_vjp
def _with_gradient_cut(points: Tensor) -> Tensor:
    return points


def _cut(_: None, slopes: Tensor) -> tuple[Tensor]:
    lengths = jnp.sqrt((slopes**2).sum(axis=-1, keepdims=True) + 1e-20)
    return (slopes * jnp.minimum(1, _STEEPEST * jnp.sqrt(lengths).mean() ** 2 / lengths),)


_with_gradient_cut.defvjp(lambda points: (points, None), _cut)
