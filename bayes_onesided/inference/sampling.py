"""A specification in, a posterior out."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.evidence.added import Added
from bayes_onesided.evidence.regressions import Regressions, fit_regressions
from bayes_onesided.evidence.scan import Evidence, scan, with_added
from bayes_onesided.inference import laplace, nuts, sandwich, traces
from bayes_onesided.inference.additions import Additions
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.inference.posterior import Posterior, Run
from bayes_onesided.inference.ties import tie
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

DEFAULT_DRAWS = {"nuts": 1000, "laplace": 500}
MOST_DRAWS = 200_000
MOST_ROWS_FOR_NUTS = 20_000


def sample(
    spec: Specification,
    run: Run,
    draws: int | None,
    *,
    added: Sequence[Added | None] = (),
    own: Additions | None = None,
) -> Posterior:
    """Fit the regressions, scan γ, draw from the model, and give each draw its weights.

    `added` is evidence on γ that is already a curve, and `own` what the user's PyMC model adds.
    """
    run = replace(run, method=_method(spec, run, own))
    draws = _checked(DEFAULT_DRAWS[run.method] if draws is None else draws, run.chains)
    regressions, evidence = groundwork(spec, added)
    if own and run.method == "nuts" and own.needs_sampling(spec):
        found, run = traces.read(spec, nuts.sample_own(spec, own.model, run, draws), run)
        evidence, run = own.weighed(spec, evidence, found, run)
        return assemble(spec, regressions, evidence, found, run)
    if own and own.terms:
        evidence = with_added(evidence, [own.curve(spec)])
    if run.method == "nuts":
        found, run = traces.read(spec, nuts.sample(spec, regressions, evidence, run, draws), run)
    else:
        rng = spec.rng(run.seed, "sampler")
        with single_threaded():
            fast = laplace.approximate(spec, regressions, evidence, draws * run.chains, rng)
        stats = xr.Dataset(attrs={"misfit": fast.misfit})
        found, run = fast.draws, replace(run, stats=stats, problems=fast.problems)
    return assemble(spec, regressions, evidence, found, run)


def adopt(spec: Specification, own: Additions, trace: xr.DataTree, seed: int) -> Posterior:
    """Return the posterior of draws that the user sampled."""
    draws, run = traces.read(spec, trace, Run(method="nuts", chains=0, seed=seed))
    regressions, evidence = groundwork(spec)
    own = own.sampled_in(trace)
    traces.require_same_model(spec, regressions, trace, draws, moved=bool(own.terms))
    evidence, run = own.weighed(spec, evidence, draws, run)
    stretch = not trace["posterior"].attrs.get("corrected")
    return assemble(spec, regressions, evidence, draws, run, stretch=stretch)


def refit(posterior: Posterior, spec: Specification, method: str | None = None) -> Posterior:
    """Fit another specification with as many draws and the same seed, quietly."""
    old, method = posterior.run, method or posterior.run.method
    settings = old.settings if method == old.method else {}
    run = Run(method=method, chains=old.chains, seed=old.seed, settings=settings, progressbar=False)
    return sample(spec, run, len(posterior.draws) // old.chains, added=posterior.added)


def groundwork(
    spec: Specification, added: Sequence[Added | None] = ()
) -> tuple[Regressions, tuple[Evidence, ...]]:
    """Return the regressions and the evidence on γ. Neither depends on any seed."""
    with single_threaded():
        regressions = fit_regressions(spec)
        evidence = scan(spec, regressions)
        return regressions, with_added(evidence, added) if added else evidence


def assemble(
    spec: Specification,
    regressions: Regressions,
    evidence: tuple[Evidence, ...],
    draws: Draws,
    run: Run,
    *,
    stretch: bool = True,
) -> Posterior:
    """Give the draws their bootstrap weights and, with `stretch`, any spread that they lack."""
    rows, unstretched, rng = spec.rows, None, spec.rng(run.seed, "bootstrap")
    if stretch and sandwich.is_needed(spec):
        coef = sandwich.stretched(regressions, draws.coef, spec.rng(run.seed, "sandwich"))
        draws, unstretched = replace(draws, coef=coef), draws.coef
    bootstrap = Bootstrap.draw(rows.unit, rows.weight, len(draws), regressions.clustered, rng)
    bootstrap = replace(bootstrap, noise=rng.standard_normal(draws.selection.shape))
    selection, bootstrap = tie(evidence, draws.selection, bootstrap)
    return Posterior(
        spec=spec,
        regressions=regressions,
        evidence=evidence,
        draws=replace(draws, selection=selection),
        bootstrap=bootstrap,
        run=run,
        unstretched=unstretched,
    )


def _method(spec: Specification, run: Run, own: Additions | None) -> str:
    beyond_a_curve = own.beyond_a_curve(spec) if own else []
    if run.method == "auto":
        short = len(spec.table) <= MOST_ROWS_FOR_NUTS
        return "nuts" if short or run.settings or beyond_a_curve else "laplace"
    if run.method not in DEFAULT_DRAWS:
        raise ValueError(f"method must be 'auto', 'nuts' or 'laplace'; got {run.method!r}.")
    if run.method == "laplace" and run.settings:
        given = ", ".join(run.settings)
        raise TypeError(f"method='laplace' takes no sampler settings; got {given}.")
    if run.method == "laplace" and beyond_a_curve:
        raise ValueError(
            f"method='laplace' cannot take {', '.join(map(repr, beyond_a_curve))}, which you added "
            "to pymc_model: it takes only terms in a single γ and nothing else. Use method='nuts'."
        )
    return run.method


def _checked(draws: int, chains: int) -> int:
    if draws < 4 or chains < 1:
        raise ValueError(f"Need at least 4 draws and 1 chain; got {draws} and {chains}.")
    if draws * chains > MOST_DRAWS:
        raise ValueError(
            f"{chains:,} chains of {draws:,} draws pass the limit of {MOST_DRAWS:,} draws in all. "
            "A few thousand are enough for any interval; lower draws=."
        )
    return draws
