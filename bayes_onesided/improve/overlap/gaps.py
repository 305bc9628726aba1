"""Find gaps: regions of the columns with too many rows, and none with an action, for chance."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided.improve.estimators.checks import MIN_ROWS
from bayes_onesided.improve.overlap.rule_scores import RuleScores

# A region is a gap if chance would leave any like it empty less often than this.
GAP_TEST_LEVEL = 0.01
# An action is taken to be impossible where its chance is clearly below this.
_MIN_CHANCE = 0.02
# Each fitted coefficient of a score can empty a region by about this much log likelihood.
_COST_OF_A_COEFFICIENT = 3
# These limits bound the search's time.
_MAX_GAPS = 20
_MAX_LEAVES = 32
_MAX_PAIRED_INPUTS = 30
_GRID_QUANTILES = np.arange(1, 20) / 20


@dataclass(frozen=True, eq=False)
class Gap:
    """An open box, from `lower` to `upper` in each input, in which the action was never logged.

    Rows within `margin` of it count as inside, since its edge is known only roughly. The action is
    `ruled_out` unless the box may be just an unlucky part of a stretch where it is rare.
    """

    lower: Floats
    upper: Floats
    margin: float = 0
    ruled_out: bool = False

    @property
    def bounded(self) -> Ints:
        """The inputs that the box limits."""
        return np.flatnonzero(np.isfinite(self.lower) | np.isfinite(self.upper))

    def distance(self, inputs: Floats) -> Floats:
        """Return how far each row is outside the box in its furthest input; negative within."""
        x, lower, upper = (a[..., self.bounded] for a in (inputs, self.lower, self.upper))
        return np.maximum(lower - x, x - upper).max(axis=1, initial=-np.inf)

    def holds(self, inputs: Floats) -> Bools:
        return self.distance(inputs) < self.margin

    def neighbours(self, inputs: Floats, counts: Floats) -> Ints:
        """Return the rows nearest outside the box, as many as it holds, nearest first."""
        distance = self.distance(inputs)
        outside = np.flatnonzero(distance >= 0)
        # Rows are sorted by action, so ties in a discrete input are broken at random.
        outside = np.random.default_rng(0).permutation(outside)
        outside = outside[np.argsort(distance[outside], kind="stable")]
        return outside[: np.searchsorted(counts[outside].cumsum(), counts[distance < 0].sum()) + 1]


def search_costs(inputs: Floats, scores: RuleScores | None) -> Floats:
    """Return the log of the number of ways to limit each input. The scores are the last two."""
    costs = np.log([inputs.shape[1] * len(np.unique(x)) for x in inputs.T])
    if scores is not None:
        costs[-2:] += _COST_OF_A_COEFFICIENT * (len(scores.slopes) - 1)
    return costs


def find_gaps(inputs: Floats, taken: Bools, counts: Floats, costs: Floats) -> list[Gap]:
    """Return the gaps, clearest first. `inputs` is (row, input), in standard deviations.

    This is a scan statistic. At the action's overall rate r, a box of N rows is empty with
    probability (1 − r)ᴺ, which must be small after a Bonferroni correction by the `costs` of the
    inputs that it limits. Boxes start from one input's empty stretches, two inputs' empty
    rectangles and a tree's empty leaves, and grow until each face meets a row with the action.
    """
    evidence = -np.log1p(-counts[taken].sum() / counts.sum()) * counts
    seeds = (
        seed
        for search in (_empty_stretches, _empty_rectangles, _empty_leaves)
        for seed in search(inputs, taken, counts)
        if evidence[seed.holds(inputs)].sum() > costs[seed.bounded].min(initial=0)
    )
    boxes = [_grown(seed, inputs, taken, counts) for seed in seeds]
    surplus = [evidence[box.holds(inputs)].sum() - costs[box.bounded].sum() for box in boxes]
    gaps: list[Gap] = []
    covered = np.zeros(len(inputs), dtype=bool)
    for i in np.argsort(surplus)[::-1]:
        if surplus[i] < -np.log(GAP_TEST_LEVEL) or len(gaps) == _MAX_GAPS:
            break
        if (boxes[i].holds(inputs) & ~covered).any():
            gaps.append(_with_edge(boxes[i], inputs, taken, counts, costs))
            covered |= gaps[-1].holds(inputs)
    return gaps


def is_ruled_out(size: float, shown_nearby: float, cost: float) -> bool:
    """Tell whether `size` rows lack an action for more reason than that it is rare there.

    Either as many neighbouring rows show it too often for one rate, which by the conditional test
    has p = 2^−`shown_nearby`, or the rows are too many for even a small chance. `cost` is the log
    of the number of regions that were tried.
    """
    evidence = max(shown_nearby * np.log(2), -size * np.log1p(-_MIN_CHANCE))
    return bool(evidence > cost - np.log(GAP_TEST_LEVEL))


def _with_edge(box: Gap, inputs: Floats, taken: Bools, counts: Floats, costs: Floats) -> Gap:
    """Return the box with its verdict, and a margin out to the tenth row with the action.

    The edge is less sure the more it was searched for, so the margin takes a row for each unit of
    cost if that is more.
    """
    near = box.neighbours(inputs, counts)
    shown = (counts * taken)[near].cumsum()
    faces = np.concatenate([np.flatnonzero(np.isfinite(side)) for side in (box.lower, box.upper)])
    # One face is set by the first row with the action, and so is not searched for.
    cost = costs[faces].sum() - max(np.log(len(np.unique(inputs[:, i])) / 2) for i in faces)
    reach = box.distance(inputs[near])[shown >= min(max(MIN_ROWS, cost), max(shown[-1], 1))]
    ruled_out = is_ruled_out(counts[box.holds(inputs)].sum(), shown[-1], cost)
    return replace(box, margin=float(reach[0]) if len(reach) else 0, ruled_out=ruled_out)


def _empty_stretches(inputs: Floats, taken: Bools, counts: Floats) -> Iterator[Gap]:
    """Yield each input's two empty tails, and the fullest stretch between rows with the action."""
    for i, x in enumerate(inputs.T):
        edges = np.concatenate([[-np.inf], np.unique(x[taken]), [np.inf]])
        above = np.searchsorted(edges, x)
        sizes = np.bincount(above - 1, counts * (edges[above] != x), len(edges) - 1)
        for stretch in {0, len(sizes) - 1, *np.argsort(sizes)[-3:]}:
            lower, upper = np.full((2, inputs.shape[1]), [[-np.inf], [np.inf]])
            lower[i], upper[i] = edges[stretch : stretch + 2]
            yield Gap(lower, upper)


def _empty_rectangles(inputs: Floats, taken: Bools, counts: Floats) -> Iterator[Gap]:
    """Yield the fullest empty rectangles in pairs of inputs, on a grid of their quantiles.

    A pair gives a square one, a tall one and a wide one, which together can fill a rounded gap.
    """
    edges = np.quantile(inputs, _GRID_QUANTILES, axis=0).T
    bins = np.array([np.searchsorted(e, x) for e, x in zip(edges, inputs.T, strict=True)])
    limits = np.pad(edges, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
    # A bin includes its upper edge, and a box does not.
    lowers, uppers, size = limits, np.nextafter(limits, np.inf), len(_GRID_QUANTILES) + 1
    start, stop = np.triu_indices(size + 1, 1)
    spans = 1.0 * ((start[:, None] <= np.arange(size)) & (np.arange(size) < stop[:, None]))
    shape = np.log((stop - start)[:, None] / (stop - start))
    shapes, rectangles = (np.abs(shape) < 0.4, shape >= 0.4, shape <= -0.4), []
    for i, j in combinations(np.argsort(-bins.std(axis=1), kind="stable")[:_MAX_PAIRED_INPUTS], 2):
        rows, shown = (
            spans @ np.bincount(bins[i] * size + bins[j], w, size**2).reshape(size, -1) @ spans.T
            for w in (counts, taken)
        )
        empty = rows * (shown == 0)
        for candidates in (empty * of_shape for of_shape in shapes):
            best = divmod(int(candidates.argmax()), len(spans))
            rectangles.append((candidates[best], [i, j], list(best)))
    for n, pair, best_spans in sorted(rectangles, key=lambda entry: -entry[0])[:_MAX_GAPS]:
        lower, upper = np.full(inputs.shape[1], -np.inf), np.full(inputs.shape[1], np.inf)
        lower[pair], upper[pair] = lowers[pair, start[best_spans]], uppers[pair, stop[best_spans]]
        if n:
            yield Gap(lower, upper)


def _empty_leaves(inputs: Floats, taken: Bools, counts: Floats) -> Iterator[Gap]:
    """Yield the leaves of a classification tree that have no row with the action."""
    from sklearn.tree import DecisionTreeClassifier

    model = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=_MAX_LEAVES,
        min_samples_leaf=MIN_ROWS,
        random_state=0,
    )
    tree = model.fit(inputs, taken, sample_weight=counts).tree_
    pending = [(0, np.full(inputs.shape[1], -np.inf), np.full(inputs.shape[1], np.inf))]
    while pending:
        node, lower, upper = pending.pop()
        if tree.children_left[node] >= 0:
            split, at = np.arange(len(lower)) == tree.feature[node], tree.threshold[node]
            pending.append((tree.children_left[node], lower, np.where(split, at, upper)))
            pending.append((tree.children_right[node], np.where(split, at, lower), upper))
        elif tree.value[node, 0, 1] == 0:
            yield Gap(lower, upper)


def _grown(box: Gap, inputs: Floats, taken: Bools, counts: Floats) -> Gap:
    """Push out each face of an empty box until it meets the action, the most rewarding first."""
    # A lower face is the upper face of the negated input.
    limits = np.concatenate([-box.lower, box.upper])
    faces = np.flatnonzero(np.isfinite(limits))
    x = np.hstack([-inputs[:, box.bounded], inputs[:, box.bounded]])
    x = x[:, np.searchsorted(np.append(box.bounded, box.bounded + len(box.lower)), faces)]
    unmoved = list(range(len(faces)))
    while unmoved:
        beyond = x >= limits[faces]
        one_face_out, moves = beyond.sum(axis=1) == 1, {}
        for face in unmoved:
            rows = np.flatnonzero(one_face_out & beyond[:, face])
            limit = x[rows[taken[rows]], face].min(initial=np.inf)
            moves[face] = (counts[rows[x[rows, face] < limit]].sum(), limit)
        best = max(moves, key=moves.__getitem__)
        limits[faces[best]] = moves[best][1]
        unmoved.remove(best)
    negated_lower, upper = np.split(limits, 2)
    return Gap(-negated_lower, upper)
