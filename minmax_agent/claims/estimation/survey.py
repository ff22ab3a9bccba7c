"""What the log shows of one function: its derivatives, its noise, and any kink or jump.

One polynomial is fitted to all rows. Where it misses most, ever smaller patches of rows get their
own. A smooth function yields to that. A kink or a jump looks the same in every patch that holds
it, while patches of the same size elsewhere are fitted far better.
"""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from minmax_agent.arrays import Flags, Floats, Ints
from minmax_agent.claims.polynomial import Polynomial, fit_polynomial
from minmax_agent.data.grouping import sample
from minmax_agent.geometry.neighbours import nearest
from minmax_agent.geometry.tree import build_tree

_FITTED = 2_000  # rows of one polynomial: more cost time, and do not add terms
_PROBED = 3_000  # rows at which its derivatives are taken
_ZOOM = 5  # how many times fewer rows each patch has than the last
_DESCENTS, _FAILURES = 12, 3  # in all, and those that neither help nor find a rough place
_RESOLVED = 0.02  # of a patch's departure from a plane: a smaller misfit follows its shape
_FOLLOWED = 0.002  # the same, where the patches elsewhere are fitted down to the noise
_STEP = 0.25  # the same, from which the misfit looks more like a jump's than a kink's
_CONTRAST = 10  # times the misfit elsewhere, from which a place is rough
_ELSEWHERE = 8  # patches that it is compared with
_INTRICATE = 50  # terms
_EXACT = 1e-9  # relative: proofs hold to no more


class Rough(NamedTuple):
    """A "step" is a kink or a jump too small to tell from one."""

    kind: Literal["kink", "step", "jump"]
    row: int


class Survey(NamedTuple):
    """Derivatives are in inputs that span ±1.

    `residue` says what the residuals are: within the log's rounding ("none"), unrelated between
    neighbouring rows ("noise"), or a part of the function that no polynomial caught ("misfit").
    """

    gradients: Floats  # (q, p) at some of the rows
    bends: Floats  # (p, p) the greatest second derivatives
    residuals: Floats  # (n,) NaN where a rough place spoils them
    residue: Literal["none", "noise", "misfit"]
    rough: Rough | None


class Function:
    """Values logged at (n, p) points that span ±1. No polynomial is fitted to `held_out` rows.

    `size` is that of the numbers that the values came from. `rounding` bounds that of each value.
    """

    def __init__(
        self, points: Floats, values: Floats, held_out: Flags, size: float, rounding: float
    ) -> None:
        self.points, self.values, self.held_out = points, values, held_out
        self.floor = 1e-13 * size + rounding / 16  # a fit stops there, lest it follow the rounding
        self.tolerance = _EXACT * size + 1.5 * rounding
        self.rows, inputs = np.arange(len(values)), points.shape[1]
        self.smallest = int(np.clip(len(values) // 4, 10 * (inputs + 1), max(120, 30 * inputs)))
        self.whole = self._fit(self.rows)
        self.residuals = values - self.whole.values(points)
        self.fits, self.owners = [self.whole], np.zeros(len(values), dtype=np.int64)

    def survey(self, blur: Floats) -> Survey:
        """`blur`, (p,), bounds the rounding of each input."""
        slopes = np.quantile(np.abs(self.gradients(self.points[sample(self.rows, 100)])), 0.9, 0)
        self.tolerance += 1.5 * slopes @ blur
        if np.abs(self.residuals).max() <= self.tolerance:
            return Survey(*self._derivatives(exact=True), self.residuals, "none", None)
        self._find_metric()
        self.noisy, rough = self._is_noise(), None
        worst = np.abs(self.residuals).max()
        stands_out = not self.noisy or worst > 10 * np.median(np.abs(self.residuals))
        if stands_out and worst > _FOLLOWED / 2 * self._bulge:
            rough = self._refine()
            self.noisy = bool(rough and rough.kind == "step") or self._is_noise()
        residue: Literal["none", "noise", "misfit"] = "noise" if self.noisy else "misfit"
        if np.nanmax(np.abs(self.residuals)) <= self.tolerance:
            residue = "none"
        return Survey(*self._derivatives(exact=False), self.residuals, residue, rough)

    def gradients(self, points: Floats) -> Floats:
        """(q, p) those of the polynomial for all rows."""
        return self.whole.derivatives(points)[0]

    @cached_property
    def _bulge(self) -> float:
        return float(np.abs(_off_plane(self.points, self.values)[0]).max())

    def _fit(self, rows: Ints, turn: Floats | None = None) -> Polynomial:
        points, free = self.points[rows], np.flatnonzero(~self.held_out[rows])
        fitted = np.union1d(sample(free, _FITTED), free[_outermost(points[free])])
        return fit_polynomial(points, self.values[rows], fitted, self.floor, turn)

    def _derivatives(self, exact: bool) -> tuple[Floats, Floats]:
        """Each row's come from the polynomial that fits it best."""
        gradients, bends = [], []
        for owner, fit in enumerate(self.fits):
            if len(points := self.points[self.owners == owner]):
                probes = np.union1d(sample(np.arange(len(points)), _PROBED), _outermost(points))
                probes = probes if exact else probes[fit.supported(points[probes])]
                slopes, hessians = fit.derivatives(points[probes])
                gradients.append(slopes)
                bends.append(np.abs(hessians).max(axis=0))
        return _cleaned(np.concatenate(gradients)), _cleaned(np.max(bends, axis=0))

    def _find_metric(self) -> None:
        """Patches are narrow in the directions in which the function bends where it is missed."""
        worst = np.argsort(-np.abs(self.residuals))[:100]
        worst = worst[self.whole.supported(self.points[worst])]
        hessians = self.whole.derivatives(self.points[worst])[1]
        squares, self.turn = np.linalg.eigh((hessians @ hessians).mean(axis=0))
        stretch = (squares.clip(0) / squares.max()) ** 0.25 if squares.max() > 0 else 1.0
        self.places = self.points @ self.turn * np.maximum(stretch, 0.05)

    def _is_noise(self) -> bool:
        """Whether a residual says little of the sign of its nearest neighbour's."""
        rows = sample(np.flatnonzero(~np.isnan(self.residuals)), 20_000)
        sizes = np.abs(self.residuals[rows])
        if len(self.whole.degrees) > _INTRICATE and sizes.max() > 15 * np.median(sizes):
            return False  # such a fit's misses change sign between rows, but noise is more even
        places, signs = self.places[rows], np.sign(self.residuals[rows])
        probes = sample(np.arange(len(rows)), 1_000)
        pairs = nearest(build_tree(places), places[probes], 2)[1]
        return bool(signs[pairs].prod(axis=1).mean() < 0.15 + 3 / np.sqrt(len(probes)))

    def _distances(self, row: int) -> Floats:
        offsets = self.places - self.places[row]
        return np.asarray(np.vecdot(offsets, offsets))

    def _refine(self) -> Rough | None:
        """Descend on the worst row, and on the next while that helps."""
        visited, failures = np.zeros(len(self.rows), dtype=bool), 0
        for _ in range(_DESCENTS):
            misses = np.abs(self.residuals) * ~visited
            patch = self._descend(int(misses.argmax()))
            if rough := self._judge(patch):
                return rough
            visited[inner := patch[: len(patch) // 2]] = visited[misses.argmax()] = True
            failures += np.abs(self.residuals[inner]).max() > misses.max() / 4
            if failures == _FAILURES or np.abs(self.residuals).max() < _RESOLVED * self._bulge:
                break
        return None

    def _descend(self, row: int) -> Ints:
        """The last of ever smaller patches around the worst row, from its middle outwards."""
        count = len(self.rows)
        while True:
            count = max(count // _ZOOM, self.smallest)
            patch = np.argsort(self._distances(row))[:count]
            fit, inner = self._fit(patch, self.turn), patch[: len(patch) // 2]
            residuals = self.values[inner] - fit.values(self.points[inner])
            if np.abs(residuals).max() < np.abs(self.residuals[inner]).max() / 1.5:
                self.residuals[inner], self.owners[inner] = residuals, len(self.fits)
                self.fits.append(fit)
            if count == self.smallest or np.abs(residuals).max() <= self.tolerance:
                return patch
            row = inner[np.abs(residuals).argmax()]

    def _misfit(self, patch: Ints) -> tuple[Floats, float, float]:
        """A polynomial's residuals, the greatest, and its share of the departure from a plane."""
        points, values = self.points[patch], self.values[patch]
        everyone = sample(np.arange(len(patch)), _FITTED)
        fit = fit_polynomial(points, values, everyone, self.floor, self.turn)
        residuals = values - fit.values(points)
        worst, bulge = np.abs(residuals).max(), np.abs(_off_plane(points, values)[0]).max()
        flat = fit.affine and worst < 8 * np.median(np.abs(residuals))
        return residuals, worst, 0.0 if flat or worst <= self.tolerance else worst / bulge

    def _judge(self, patch: Ints) -> Rough | None:
        residuals, worst, share = self._misfit(patch)
        # A larger patch has room for more terms, and may have followed the function better.
        share *= min(1.0, np.abs(self.residuals[patch[: len(patch) // 2]]).max() / (worst or 1.0))
        if share < _FOLLOWED:
            return None
        # Other patches get the same radius and the same number of rows, where there are enough.
        radius, smooth = self._distances(patch[0])[patch[-1]], []
        for centre in sample(self.rows, _ELSEWHERE):
            distances = self._distances(centre)
            reach = max(radius, np.partition(distances, len(patch) - 1)[len(patch) - 1])
            other = sample(np.flatnonzero(distances <= reach), len(patch))
            theirs, their_worst, their_share = self._misfit(other)
            smoother = share > max(_RESOLVED, 2 * _CONTRAST * their_share) or not their_share
            contrast = _CONTRAST if their_share or self.noisy else _CONTRAST / 2
            if smoother and contrast * their_worst < worst:
                smooth.append((their_worst, other, theirs))
        if len(smooth) < 2:
            return None
        self.residuals[:] = np.nan
        for _, other, theirs in sorted(smooth, key=lambda each: each[0])[: len(smooth) // 2 + 1]:
            self.residuals[other] = theirs
        row = int(patch[np.abs(residuals).argmax()])
        if len(np.unique(self.values[patch])) <= 2 or (share > _STEP and self._is_steep(patch)):
            return Rough("jump", row)
        if share > _STEP:
            self.residuals[patch] = residuals  # so that the errors cover it
        return Rough("step" if share > _STEP else "kink", row)

    def _is_steep(self, patch: Ints) -> bool:
        """Whether some close pair differs by far more than the slopes elsewhere would let it."""
        bulges, slopes = _off_plane(self.points, self.values)
        usual = max(float(np.linalg.norm(slopes)), self._bulge)
        patch = patch[: self.smallest]
        apart = np.linalg.norm(self.places[patch, None] - self.places[patch], axis=2)
        return bool((np.abs(bulges[patch, None] - bulges[patch]) > 3 * usual * apart).any())


def _cleaned(derivatives: Floats) -> Floats:
    """With 0 for what is only the fit's rounding, since proofs gain from exact zeros."""
    return np.where(np.abs(derivatives) > _EXACT * np.abs(derivatives).max(), derivatives, 0.0)


def _outermost(points: Floats) -> Ints:
    """Some rows at each end of each input, which a random sample would miss."""
    count = min(len(points) - 1, 10)
    ends = np.argpartition(points, (count, -count - 1), axis=0)
    return np.unique([ends[: count + 1], ends[-count - 1 :]])


def _off_plane(points: Floats, values: Floats) -> tuple[Floats, Floats]:
    """What the nearest affine function leaves of the values, and its slopes."""
    offsets, rises = points - points.mean(axis=0), values - values.mean()
    slopes = np.linalg.lstsq(offsets, rises, 1e-9)[0]
    return rises - offsets @ slopes, slopes
