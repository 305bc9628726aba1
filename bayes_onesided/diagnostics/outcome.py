"""Do the approved outcomes look like draws from the fitted law? If not, which family would do?"""

from itertools import combinations_with_replacement

import numpy as np
import xarray as xr
from scipy.special import kolmogorov, ndtr

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Check
from bayes_onesided.data import extremes
from bayes_onesided.diagnostics.moments import linear_columns
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.families import Binned, Gaussian, LogNormal, Poisson
from bayes_onesided.specification.likelihood import Rows
from bayes_onesided.specification.spec import Specification

# With more rows than this, the tests would find faults too small to matter.
_MAX_ROWS = 4000
_MAX_COLUMNS = 10  # Every product of two columns is tested, so their number is bounded.
_MAX_LEVELS = 7  # An outcome with no more distinct values is advised to use `Levels`.
_REPLICATES = 39  # This gives 40 possible ranks, which fill the histogram's bins evenly.
_BINS = 20
_SIGNIFICANCE_LEVEL = 0.01
# A significant misfit only warns, unless it is also larger than one of these.
_FAIL_KS_DISTANCE = 0.12
_FAIL_SPREAD_CORRELATION = 0.35


def outcome_fit(influence: InfluenceFunctions) -> Check:
    """Check the outcome's law by its randomised probability integral transform.

    Each seen outcome is ranked among outcomes simulated at the posterior mean. The ranks are tested
    for shape (Kolmogorov–Smirnov), for a spread that changes with a column, and for a mean that
    changes with a product of columns. The figure is the smallest p-value, with Bonferroni's
    correction.
    """
    posterior = influence.posterior
    spec, rng = posterior.spec, posterior.rng("outcome fit")
    if spec.table.durations and spec.table.representative.sum() < _BINS * 5:
        advice = "Too few loans are of periods in which every loan has ended."
        return Check("p-value of the worst misfit", np.nan, "untestable", advice)
    # Keeping rows in proportion to their weights leaves a plain sample of the approved.
    weight = spec.table.weight * spec.table.representative
    accepted = rng.random(len(weight)) * np.quantile(weight[weight > 0], 0.99) < weight
    shuffled = rng.permutation(np.flatnonzero(accepted))
    first_of_cluster = np.sort(np.unique(spec.table.cluster[shuffled], return_index=True)[1])
    subsample = shuffled[first_of_cluster[:_MAX_ROWS]]
    rows, y = spec.rows[subsample], spec.table.outcome[subsample]
    law = spec.likelihood.at(posterior.draws.mean().coef, rows).law
    excess = y - np.vstack([law.sample(rng) for _ in range(_REPLICATES)])
    tied = np.abs(excess) <= 1e-9 * y.std()
    below, ties = ((excess > 0) & ~tied).sum(axis=0), tied.sum(axis=0)
    rank, mid_rank = (
        (below + tie_fraction * (ties + 1)) / (_REPLICATES + 1)
        for tie_fraction in (rng.random(len(y)), 0.5)
    )

    linear_terms = linear_columns(spec.designs.shadow, rows.shadow, _MAX_COLUMNS // 2)
    linear_terms |= linear_columns(
        spec.designs.covariates, rows.covariates, _MAX_COLUMNS - len(linear_terms)
    )
    pairs = combinations_with_replacement(linear_terms, 2)
    products = {f"{a} × {b}": linear_terms[a] * linear_terms[b] for a, b in pairs}
    distance = _distance_from_uniform(rank)
    p_shape = float(kolmogorov(distance * np.sqrt(len(y))))
    p_spread, spread_term, spread_correlation = _strongest_correlation(
        np.abs(rank - 0.5), linear_terms
    )
    p_mean, product, _ = _strongest_correlation(mid_rank, products)
    p_shape, p_spread, p_mean = (min(1.0, 3 * p) for p in (p_shape, p_spread, p_mean))

    counts, edges = np.histogram(rank, _BINS, (0, 1))
    plot_data = xr.Dataset({"count": ("rank", counts)}, {"rank": edges[:-1]})
    measure, p = "p-value of the worst misfit", min(p_shape, p_spread, p_mean)
    if p >= _SIGNIFICANCE_LEVEL:
        advice = f"The approved outcomes look like draws from the {spec.family.name} family."
        return Check(measure, p, "ok", advice, plot_data)

    if (
        not spec.table.levels
        and extremes.isolated_outliers(spec.table.outcome, max_share=0.01).any()
    ):
        advice = (
            f"Column {spec.table.roles.outcome!r} has a wild value, so no family can fit it. "
            "If it is a code or a slip, put the true outcome in its place."
        )
        return Check(measure, p, "fail", advice, plot_data)
    faults, remedies = [], []
    if p_shape < _SIGNIFICANCE_LEVEL:
        faults.append("its shape is wrong")
    if p_spread < _SIGNIFICANCE_LEVEL:
        faults.append(f"the spread changes with {spread_term!r}")
    if faults and (
        family := _better_family(spec, rows, y, wrong_shape=p_shape < _SIGNIFICANCE_LEVEL)
    ):
        remedies.append(f"family=bo.families.{family}")
    if p_mean < _SIGNIFICANCE_LEVEL:
        faults.append(f"the mean misses {product!r}")
        remedies.append("that product in outcome_formula")
    few_values = not spec.table.levels and len(np.unique(y)) <= 2 * _MAX_LEVELS
    material = p_shape < _SIGNIFICANCE_LEVEL and (distance > _FAIL_KS_DISTANCE or few_values)
    material |= p_spread < _SIGNIFICANCE_LEVEL and spread_correlation > _FAIL_SPREAD_CORRELATION
    advice = (
        f"The {spec.family.name} family does not fit {spec.table.roles.outcome!r}: "
        f"{'; '.join(faults)}. Try {' and '.join(remedies or ['more terms in outcome_formula'])}"
        ". The default estimator survives a wrong family, but learns less; predictions do not."
    )
    return Check(measure, p, "fail" if material else "warn", advice, plot_data)


def _distance_from_uniform(values: Floats) -> float:
    """Return the Kolmogorov–Smirnov distance of the values from the uniform law on (0, 1)."""
    gaps = np.sort(values) - (np.arange(len(values)) + 0.5) / len(values)
    return float(np.abs(gaps).max() + 0.5 / len(values))


def _strongest_correlation(
    residual: Floats, functions: dict[str, Floats]
) -> tuple[float, str, float]:
    """Return the Bonferroni p-value, name and size of the residual's most significant correlation.

    For a centred function x and residual r, z = |Σ x·r| / √max(Var(r)·Σ x², Σ x²·r²).
    """
    varying = {name: x - x.mean() for name, x in functions.items() if np.ptp(x) > 0}
    if not varying:
        return 1.0, "", 0.0
    matrix, residual = np.array(list(varying.values())), residual - residual.mean()
    total, homoscedastic_variance = matrix @ residual, (matrix**2).sum(axis=1) * residual.var()
    z = np.abs(total) / np.sqrt(np.maximum(homoscedastic_variance, matrix**2 @ residual**2))
    i = int(np.argmax(z))
    correlation = abs(total[i]) / np.sqrt(homoscedastic_variance[i] * len(residual))
    return float(2 * len(z) * ndtr(-z[i])), list(varying)[i], float(correlation)


def _better_family(spec: Specification, rows: Rows, y: Floats, *, wrong_shape: bool) -> str | None:
    """Name a family to try, from least-squares fits of the outcome and of its logarithm."""
    family, terms = spec.family, np.vstack([rows.covariates, rows.shadow]).T
    if spec.table.levels:
        return None

    def residual(values: Floats) -> Floats:
        return values - terms @ np.linalg.lstsq(terms, values)[0]

    def distance_from_normal(values: Floats) -> float:
        return _distance_from_uniform(ndtr(values / (values.std() or 1.0)))

    distinct = np.unique(y)
    is_count = y.min() >= 0 and (y == np.round(y)).all()
    if is_count and not isinstance(family, Poisson) and 0.75 < residual(y).var() / y.mean() < 1.5:
        return "Poisson()"
    if len(distinct) <= _MAX_LEVELS:
        return "Levels({" + ", ".join(f"{level:g}: {level:g}" for level in distinct) + "})"
    normal_enough = 0.02 + 1 / np.sqrt(len(y))
    if wrong_shape and y.min() > 0 and not isinstance(family, LogNormal):
        log_distance = distance_from_normal(residual(np.log(y)))
        if log_distance < min(normal_enough, distance_from_normal(residual(y))):
            return "LogNormal()"
    if isinstance(family, Gaussian | LogNormal) and not family.varying_scale:
        errors = residual(rows.encoded[0])
        log_abs_error = np.log(np.abs(errors) + 0.05 * errors.std())
        if (
            not wrong_shape
            or distance_from_normal(errors / np.exp(log_abs_error - residual(log_abs_error)))
            < normal_enough
        ):
            return f"{family.name}(varying_scale=True)"
    return None if isinstance(family, Binned) else "Binned()"
