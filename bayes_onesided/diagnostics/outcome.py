"""Do the approved outcomes look like draws from the fitted law? If not, which family would do?"""

from itertools import combinations_with_replacement

import numpy as np
import xarray as xr
from scipy.special import kolmogorov, ndtr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.data import extremes
from bayes_onesided.diagnostics.moments import plain_columns
from bayes_onesided.families import Binned, Gaussian, LogNormal, Poisson
from bayes_onesided.influence.estimators import InfluenceFunctions
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.spec import Specification

# With more rows than this, the tests would find faults too small to matter.
_MOST_ROWS = 4000
_MOST_COLUMNS = 10
_MOST_LEVELS = 7
_REPLICATES = 39
_BINS = 20
_LEVEL = 0.01
_PLAIN_SHAPE = 0.12  # a distance between distribution functions
_PLAIN_SPREAD = 0.35  # a correlation


def outcome_fit(influence: InfluenceFunctions) -> Check:
    """Rank each outcome among simulated ones, and test the ranks' shape, spread and mean."""
    posterior = influence.posterior
    spec, rng = posterior.spec, posterior.rng("outcome fit")
    if spec.table.durations and spec.table.typical.sum() < _BINS * 5:
        advice = "Too few loans are of periods in which every loan has ended."
        return Check("p-value of the worst misfit", np.nan, "untestable", advice)
    # Keeping rows in proportion to their weights leaves a plain sample of the approved.
    weight = spec.table.weight * spec.table.typical
    kept = rng.random(len(weight)) * np.quantile(weight[weight > 0], 0.99) < weight
    shuffled = rng.permutation(np.flatnonzero(kept))
    one_a_cluster = np.sort(np.unique(spec.table.cluster[shuffled], return_index=True)[1])
    chosen = shuffled[one_a_cluster[:_MOST_ROWS]]
    rows, y = spec.rows[chosen], spec.table.outcome[chosen]
    law = spec.likelihood.at(posterior.draws.mean().coef, rows).law
    excess = y - np.vstack([law.sample(rng) for _ in range(_REPLICATES)])
    tied = np.abs(excess) <= 1e-9 * y.std()
    below, ties = ((excess > 0) & ~tied).sum(axis=0), tied.sum(axis=0)
    rank, middle = (
        (below + part * (ties + 1)) / (_REPLICATES + 1) for part in (rng.random(len(y)), 0.5)
    )

    lines = plain_columns(spec.designs.shadow, rows.shadow, _MOST_COLUMNS // 2)
    lines |= plain_columns(spec.designs.covariates, rows.covariates, _MOST_COLUMNS - len(lines))
    pairs = combinations_with_replacement(lines, 2)
    products = {f"{a} × {b}": lines[a] * lines[b] for a, b in pairs}
    distance = _distance_from_uniform(rank)
    p_shape = float(kolmogorov(distance * np.sqrt(len(y))))
    p_spread, along, strength = _strongest(np.abs(rank - 0.5), lines)
    p_mean, product, _ = _strongest(middle, products)
    p_shape, p_spread, p_mean = (min(1.0, 3 * p) for p in (p_shape, p_spread, p_mean))

    counts, edges = np.histogram(rank, _BINS, (0, 1))
    evidence = xr.Dataset({"count": ("rank", counts)}, {"rank": edges[:-1]})
    measure, p = "p-value of the worst misfit", min(p_shape, p_spread, p_mean)
    if p >= _LEVEL:
        advice = f"The approved outcomes look like draws from the {spec.family.name} family."
        return Check(measure, p, "ok", advice, evidence)

    if not spec.table.levels and extremes.wild(spec.table.outcome, most=0.01).any():
        advice = (
            f"Column {spec.table.roles.outcome!r} has a wild value, so no family can fit it. "
            "If it is a code or a slip, put the true outcome in its place."
        )
        return Check(measure, p, "fail", advice, evidence)
    faults, remedies = [], []
    if p_shape < _LEVEL:
        faults.append("its shape is wrong")
    if p_spread < _LEVEL:
        faults.append(f"the spread changes with {along!r}")
    if faults and (family := _better_family(spec, rows, y, wrong_shape=p_shape < _LEVEL)):
        remedies.append(f"family=bo.families.{family}")
    if p_mean < _LEVEL:
        faults.append(f"the mean misses {product!r}")
        remedies.append("that product in outcome_formula")
    lumpy = not spec.table.levels and len(np.unique(y)) <= 2 * _MOST_LEVELS
    plain = p_shape < _LEVEL and (distance > _PLAIN_SHAPE or lumpy)
    plain |= p_spread < _LEVEL and strength > _PLAIN_SPREAD
    advice = (
        f"The {spec.family.name} family does not fit {spec.table.roles.outcome!r}: "
        f"{'; '.join(faults)}. Try {' and '.join(remedies or ['more terms in outcome_formula'])}"
        ". The default estimator survives a wrong family, but learns less; predictions do not."
    )
    return Check(measure, p, "fail" if plain else "warn", advice, evidence)


def _distance_from_uniform(values: Floats) -> float:
    gaps = np.sort(values) - (np.arange(len(values)) + 0.5) / len(values)
    return float(np.abs(gaps).max() + 0.5 / len(values))


def _strongest(residual: Floats, functions: dict[str, Floats]) -> tuple[float, str, float]:
    """Return the p-value, name and size of the strongest correlation, allowing for their number."""
    varying = {name: x - x.mean() for name, x in functions.items() if np.ptp(x) > 0}
    if not varying:
        return 1.0, "", 0.0
    matrix, residual = np.array(list(varying.values())), residual - residual.mean()
    total, constant = matrix @ residual, (matrix**2).sum(axis=1) * residual.var()
    scores = np.abs(total) / np.sqrt(np.maximum(constant, matrix**2 @ residual**2))
    i = int(np.argmax(scores))
    size = abs(total[i]) / np.sqrt(constant[i] * len(residual))
    return float(2 * len(scores) * ndtr(-scores[i])), list(varying)[i], float(size)


def _better_family(spec: Specification, rows: Rows, y: Floats, *, wrong_shape: bool) -> str | None:
    """Name a family to try, from least-squares fits of the outcome and of its logarithm."""
    family, terms = spec.family, np.vstack([rows.covariates, rows.shadow]).T
    if spec.table.levels:
        return None

    def residual(values: Floats) -> Floats:
        return values - terms @ np.linalg.lstsq(terms, values)[0]

    def from_normal(values: Floats) -> float:
        return _distance_from_uniform(ndtr(values / (values.std() or 1.0)))

    distinct = np.unique(y)
    counts = y.min() >= 0 and (y == np.round(y)).all()
    if counts and not isinstance(family, Poisson) and 0.75 < residual(y).var() / y.mean() < 1.5:
        return "Poisson()"
    if len(distinct) <= _MOST_LEVELS:
        return "Levels({" + ", ".join(f"{level:g}: {level:g}" for level in distinct) + "})"
    normal_enough = 0.02 + 1 / np.sqrt(len(y))
    if wrong_shape and y.min() > 0 and not isinstance(family, LogNormal):
        logged = from_normal(residual(np.log(y)))
        if logged < min(normal_enough, from_normal(residual(y))):
            return "LogNormal()"
    if isinstance(family, Gaussian | LogNormal) and not family.varying_scale:
        errors = residual(rows.encoded[0])
        size = np.log(np.abs(errors) + 0.05 * errors.std())
        if not wrong_shape or from_normal(errors / np.exp(size - residual(size))) < normal_enough:
            return f"{family.name}(varying_scale=True)"
    return None if isinstance(family, Binned) else "Binned()"
