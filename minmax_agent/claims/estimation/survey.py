"""What the log shows of one function: its derivatives, its noise, and any kink or jump.

One polynomial is fitted to all rows. Where it misses most, ever smaller patches of rows get their
own. A smooth function yields to that. A kink or a jump looks the same in every patch that holds
it, while patches of the same size elsewhere are fitted far better.
"""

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
_DESCENTS = 12
_RESOLVED = 0.02  # of a patch's departure from a plane: a smaller misfit follows its shape
_FOLLOWED = 0.002  # the same, where the patches elsewhere are fitted down to the noise
_CONTRAST = 10  # times the misfit elsewhere, from which a place is rough
_ELSEWHERE = 8  # patches that it is compared with
_EXACT = 1e-9  # relative: proofs hold to no more


class Rough(NamedTuple):
    kind: Literal["kink", "jump"]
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

    `size` is that of the numbers that the values came from.
    """

    def __init__(self, points: Floats, values: Floats, held_out: Flags, size: float) -> None:
        self.points, self.values, self.held_out = points, values, held_out
        self.floor, self.tolerance = 1e-13 * size, _EXACT * size
        self.rows, self.smallest = np.arange(len(values)), max(120, 30 * points.shape[1])
        self.whole = self._fit(self.rows)
        self.residuals = values - self.whole.values(points)
        self.fits, self.owners = [self.whole], np.zeros(len(values), dtype=np.int64)
        self.reach = 1.0

    def survey(self, rounding: float, blur: Floats) -> Survey:
        """`rounding` bounds that of each value, and `blur`, (p,), that of each input."""
        slopes = np.abs(self.gradients(self.points[sample(self.rows, 100)])).max(axis=0)
        self.tolerance += 3 * (rounding + slopes @ blur)
        if np.abs(self.residuals).max() <= self.tolerance:
            return Survey(*self._derivatives(), self.residuals, "none", None)
        self.reach = 0.95  # an inexact polynomial's derivatives go wild at the very edge
        self._find_metric()
        noisy, rough = self._is_noise(), None
        if not noisy or np.abs(self.residuals).max() > 10 * np.median(np.abs(self.residuals)):
            rough = self._refine()
            noisy = bool(rough) or self._is_noise()
        residue: Literal["none", "noise", "misfit"] = "noise" if noisy else "misfit"
        if np.nanmax(np.abs(self.residuals)) <= self.tolerance:
            residue = "none"
        return Survey(*self._derivatives(), self.residuals, residue, rough)

    def gradients(self, points: Floats) -> Floats:
        """(q, p) those of the polynomial for all rows."""
        return self.whole.derivatives(points, self.reach)[0]

    def _fit(self, rows: Ints, turn: Floats | None = None) -> Polynomial:
        points, free = self.points[rows], np.flatnonzero(~self.held_out[rows])
        fitted = np.union1d(sample(free, _FITTED), free[_outermost(points[free])])
        return fit_polynomial(points, self.values[rows], fitted, self.floor, turn)

    def _derivatives(self) -> tuple[Floats, Floats]:
        """Each row's come from the polynomial that fits it best."""
        gradients, bends = [], []
        for owner, fit in enumerate(self.fits):
            if len(points := self.points[self.owners == owner]):
                probes = np.union1d(sample(np.arange(len(points)), _PROBED), _outermost(points))
                slopes, hessians = fit.derivatives(points[probes], self.reach)
                gradients.append(slopes)
                bends.append(np.abs(hessians).max(axis=0))
        return _cleaned(np.concatenate(gradients)), _cleaned(np.max(bends, axis=0))

    def _find_metric(self) -> None:
        """Patches are narrow in the directions in which the function bends where it is missed."""
        worst = np.argsort(-np.abs(self.residuals))[:100]
        hessians = self.whole.derivatives(self.points[worst], self.reach)[1]
        squares, self.turn = np.linalg.eigh((hessians @ hessians).mean(axis=0))
        stretch = (squares.clip(0) / squares.max()) ** 0.25 if squares.max() > 0 else 1.0
        self.places = self.points @ self.turn * np.maximum(stretch, 0.05)

    def _is_noise(self) -> bool:
        """Whether a residual says little of the sign of its nearest neighbour's."""
        rows = sample(self.rows, 20_000)
        places, signs = self.places[rows], np.sign(self.residuals[rows])
        probes = sample(np.arange(len(rows)), 1_000)
        pairs = nearest(build_tree(places), places[probes], 2)[1]
        return bool(signs[pairs].prod(axis=1).mean() < 0.15 + 3 / np.sqrt(len(probes)))

    def _distances(self, row: int) -> Floats:
        offsets = self.places - self.places[row]
        return np.asarray(np.vecdot(offsets, offsets))

    def _refine(self) -> Rough | None:
        """Descend on the worst row, and on the next while that helps."""
        enough = _RESOLVED * np.abs(_off_plane(self.points, self.values)[0]).max()
        for _ in range(_DESCENTS):
            before = np.abs(self.residuals).max()
            patch = self._descend(int(np.abs(self.residuals).argmax()))
            if rough := self._judge(patch):
                return rough
            helped = np.abs(self.residuals[patch[: len(patch) // 2]]).max() < before / 4
            if not helped or np.abs(self.residuals).max() < enough:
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
            if smoother and _CONTRAST * their_worst < worst:
                smooth.append((their_worst, other, theirs))
        if len(smooth) < 2:
            return None
        self.residuals[:] = np.nan
        for _, other, theirs in sorted(smooth, key=lambda each: each[0])[: len(smooth) // 2 + 1]:
            self.residuals[other] = theirs
        jumps = share > 0.25 and self._is_steep(patch)
        return Rough("jump" if jumps else "kink", int(patch[np.abs(residuals).argmax()]))

    def _is_steep(self, patch: Ints) -> bool:
        """Whether some close pair differs by far more than the slopes elsewhere would let it."""
        bulges, slopes = _off_plane(self.points, self.values)
        usual = max(np.linalg.norm(slopes), np.abs(bulges).max())
        patch = patch[: self.smallest]
        apart = np.linalg.norm(self.places[patch, None] - self.places[patch], axis=2)
        return bool((np.abs(bulges[patch, None] - bulges[patch]) > 3 * usual * apart).any())


def _cleaned(derivatives: Floats) -> Floats:
    """With 0 for what is only the fit's rounding, since proofs gain from exact zeros."""
    return derivatives * (np.abs(derivatives) > _EXACT * np.abs(derivatives).max())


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
