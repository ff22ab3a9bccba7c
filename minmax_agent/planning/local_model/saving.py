"""A fitted policy and its model's choice, to and from the arrays of a file.

Files of format 1 hold the table and, for an imitation, the layers of one network.
"""

from collections.abc import Mapping
from itertools import count, takewhile

import numpy as np

from minmax_agent.arrays import Array
from minmax_agent.data.batch import Batch
from minmax_agent.geometry.tree import build_tree
from minmax_agent.models.choice import Choice
from minmax_agent.models.ensemble import Ensemble, Regressor
from minmax_agent.models.fitted import FittedModel
from minmax_agent.models.imitation import Imitation
from minmax_agent.models.legality import Legality
from minmax_agent.models.networks import Layers
from minmax_agent.models.units import standard_units
from minmax_agent.planning.local_model.policy import Policy
from minmax_agent.planning.local_model.values import Objective, QTable
from minmax_agent.planning.protocol import stored


def to_arrays(choice: Choice, policy: Policy) -> dict[str, Array]:
    table, legality, imitation, _ = policy
    numbers: dict[str, Array] = {
        "nodes": table.nodes,
        "metric": table.metric,
        "values": table.values,
    }
    numbers["explained"] = np.nan_to_num(choice.explained, nan=np.inf, neginf=-np.inf)
    if legality is not None:
        numbers |= {"rules": legality.rules, "states": legality.states, "masks": legality.masks}
    if imitation is not None:
        numbers |= named_layers("layer", imitation.layers) | {
            "epsilon": np.array([imitation.epsilon])
        }
    if (ensemble := choice.model.ensemble) is not None:
        numbers |= ensemble_arrays(ensemble)
        numbers |= {} if ensemble.effects is None else {"effects": ensemble.effects}
    arrays: dict[str, Array] = {name: array.astype(np.float64) for name, array in numbers.items()}
    return arrays | {"columns": choice.model.units.columns}


def from_arrays(
    arrays: Mapping[str, Array], batch: Batch, objective: Objective
) -> tuple[Choice, Policy]:
    columns, explained = None, np.full(3, np.inf)
    if "columns" in arrays or "explained" in arrays:
        columns = stored(arrays, "columns", (None,), batch.width)
        explained = stored(arrays, "explained", (3,))
    learned = "ensemble" in arrays or "dynamics" in arrays
    units = standard_units(batch, columns, ordered=learned, linear=columns is None)
    width, actions, stages = len(units.columns), len(batch.labels), objective.stages()

    nodes = stored(arrays, "nodes", (None, width))
    metric = stored(arrays, "metric", (width, width))
    values = stored(arrays, "values", (len(stages), max(len(nodes), 1), actions))
    if len(nodes) == 0 or not np.isfinite(nodes @ metric).all():
        raise ValueError("its array 'nodes' is damaged")
    table = QTable(nodes, metric, build_tree(nodes @ metric), stages, values)

    legality = imitation = ensemble = None
    if "rules" in arrays or "masks" in arrays:
        rules, states = stored(arrays, "rules", (None, 4)), stored(arrays, "states", (None, width))
        inside = (rules[:, :2] >= 0) & (rules[:, :2] < (actions, width))
        if not (inside.all() and np.isfinite(states).all()):
            raise ValueError("its array 'rules' or 'states' is damaged")
        legality = Legality.of(rules, states, stored(arrays, "masks", (len(states), actions)) != 0)
    if "layer0" in arrays or "layer1" in arrays or "epsilon" in arrays:
        epsilon = 0.0 if columns is None else float(stored(arrays, "epsilon", (1,))[0])
        imitation = Imitation(stored_layers(arrays, "layer", width, actions), epsilon)
    if learned:
        effects = stored(arrays, "effects", (actions, None)) if "effects" in arrays else None
        features = actions if effects is None else effects.shape[1]
        ensemble = stored_ensemble(arrays, width, features)._replace(effects=effects)
    choice = Choice(FittedModel(batch, units, ensemble), np.where(explained > 1, np.nan, explained))
    return choice, Policy(table, legality, imitation, None if imitation else ensemble)


def ensemble_arrays(ensemble: Ensemble) -> dict[str, Array]:
    arrays = {"ensemble": np.array([ensemble.can_end, ensemble.usual_disagreement])}
    for name, part in ("dynamics", ensemble.dynamics), ("outcomes", ensemble.outcomes):
        arrays[name] = np.vstack([part.scales, part.gains, part.linear])
        arrays |= named_layers(name, part.layers)
    return {name: array.astype(np.float64) for name, array in arrays.items()}


def stored_ensemble(arrays: Mapping[str, Array], width: int, features: int) -> Ensemble:
    dynamics = _regressor(arrays, "dynamics", width + features, width, 0)
    outcomes = _regressor(arrays, "outcomes", 2 * width + features, 1, 1)
    return Ensemble(dynamics, outcomes, *stored(arrays, "ensemble", (2,)).astype(np.float32))


def named_layers(prefix: str, layers: Layers) -> dict[str, Array]:
    return {f"{prefix}{depth}": layer for depth, layer in enumerate(layers)}


def stored_layers(arrays: Mapping[str, Array], prefix: str, inputs: int, outputs: int) -> Layers:
    later = takewhile(arrays.__contains__, (f"{prefix}{depth}" for depth in count(1)))
    names, members, layers = [f"{prefix}0", *later], None, []
    for name in names:
        found = {name: arrays[name][None]} if np.ndim(arrays.get(name, 0)) == 2 else arrays
        last = outputs if name == names[-1] else None
        layers.append(stored(found, name, (members, inputs + 1, last)))
        members, _, inputs = layers[-1].shape
    return tuple(layers)


def _regressor(
    arrays: Mapping[str, Array], name: str, inputs: int, targets: int, further: int
) -> Regressor:
    rows = stored(arrays, name, (inputs + 3, targets)).astype(np.float32)
    layers = stored_layers(arrays, name, inputs, 2 * targets + further)
    return Regressor(rows[2:], rows[0], rows[1] != 0, tuple(w.astype(np.float32) for w in layers))
