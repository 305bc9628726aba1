"""A specification in, a posterior out."""

from collections.abc import Sequence
from dataclasses import replace

import xarray as xr

from bayes_onesided._util.parallel import single_threaded
from bayes_onesided.evidence.added import AddedEvidence
from bayes_onesided.evidence.scan import Evidence, scan, with_added
from bayes_onesided.inference import laplace, nuts, sandwich, traces
from bayes_onesided.inference.additions import Additions
from bayes_onesided.inference.bootstrap import Bootstrap
from bayes_onesided.inference.coupling import couple_weights
from bayes_onesided.inference.posterior import Posterior, Run
from bayes_onesided.nuisance.regressions import Regressions, fit_regressions
from bayes_onesided.specification.likelihood import Draws
from bayes_onesided.specification.spec import Specification

DEFAULT_DRAWS = {"nuts": 1000, "laplace": 500}
MAX_DRAWS = 200_000
MAX_ROWS_FOR_NUTS = 20_000


def sample(
    spec: Specification,
    run: Run,
    draws: int | None,
    *,
    added: Sequence[AddedEvidence | None] = (),
    additions: Additions | None = None,
    correct: bool = False,
) -> Posterior:
    """Fit the regressions, scan γ, draw from the model, and give each draw its weights.

    `added` is evidence on γ that is already a curve. `additions` are the user's terms in the PyMC
    model. With `correct`, or under the method "auto", a fast path that finds itself inaccurate
    corrects its draws, and gives way to NUTS if that is not enough.
    """
    correct = correct or run.method == "auto"
    run = replace(run, method=_method(spec, run, additions))
    draws = _checked(DEFAULT_DRAWS[run.method] if draws is None else draws, run.chains)
    regressions, evidence = regress_and_scan(spec, added)
    if additions and run.method == "nuts" and additions.needs_sampling(spec):
        drawn, run = traces.read(
            spec, nuts.sample_with_additions(spec, additions.model, run, draws), run
        )
        evidence, run = additions.evidence_behind(spec, evidence, drawn, run)
        return assemble(spec, regressions, evidence, drawn, run, additions=additions)
    if additions and additions.terms:
        evidence = with_added(evidence, [additions.curve(spec)])
    if run.method == "laplace":
        count, rng = draws * run.chains, spec.rng(run.seed, "sampler")
        with single_threaded():
            fast = laplace.approximate(spec, regressions, evidence, count, rng, correct=correct)
        if not (correct and fast.problems):
            stats = xr.Dataset(attrs={"misfit": fast.misfit, "sliced": int(fast.corrected)})
            run = replace(run, stats=stats, problems=fast.problems)
            return assemble(spec, regressions, evidence, fast.draws, run)
        run = replace(run, method="nuts")
    drawn, run = traces.read(spec, nuts.sample(spec, regressions, evidence, run, draws), run)
    return assemble(spec, regressions, evidence, drawn, run)


def adopt_trace(
    spec: Specification, additions: Additions, trace: xr.DataTree, seed: int
) -> Posterior:
    """Return the posterior of draws that the user sampled."""
    draws, run = traces.read(spec, trace, Run(method="nuts", chains=0, seed=seed))
    regressions, evidence = regress_and_scan(spec)
    additions = additions.sampled_in(trace)
    traces.require_same_model(spec, regressions, trace, draws, [t.name for t in additions.terms])
    evidence, run = additions.evidence_behind(spec, evidence, draws, run)
    stretch = not trace["posterior"].attrs.get("corrected")
    return assemble(spec, regressions, evidence, draws, run, stretch=stretch, additions=additions)


def refit(posterior: Posterior, spec: Specification, method: str | None = None) -> Posterior:
    """Fit another specification with as many draws and the same seed, quietly."""
    old, method = posterior.run, method or posterior.run.method
    settings = old.settings if method == old.method else {}
    run = Run(method=method, chains=old.chains, seed=old.seed, settings=settings, progressbar=False)
    draws = len(posterior.draws) // old.chains
    return sample(spec, run, draws, added=posterior.added_evidence, correct=old.corrected)


def regress_and_scan(
    spec: Specification, added: Sequence[AddedEvidence | None] = ()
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
    additions: Additions | None = None,
) -> Posterior:
    """Give the draws their bootstrap weights and, with `stretch`, the sandwich's covariance."""
    rows, unstretched, rng = spec.rows, None, spec.rng(run.seed, "bootstrap")
    if stretch and sandwich.is_needed(spec):
        added = additions.on_coefficients(spec, draws, run) if additions else None
        coef = sandwich.stretched(regressions, draws.coef, spec.rng(run.seed, "sandwich"), added)
        draws, unstretched = replace(draws, coef=coef), draws.coef
    bootstrap = Bootstrap.draw(
        rows.resampling_unit, rows.weight, len(draws), regressions.clustered, rng
    )
    bootstrap = replace(bootstrap, noise=rng.standard_normal(draws.selection.shape))
    selection, bootstrap = couple_weights(evidence, draws.selection, bootstrap)
    return Posterior(
        spec=spec,
        regressions=regressions,
        evidence=evidence,
        draws=replace(draws, selection=selection),
        bootstrap=bootstrap,
        run=run,
        unstretched=unstretched,
    )


def _method(spec: Specification, run: Run, additions: Additions | None) -> str:
    beyond_a_curve = additions.beyond_a_curve(spec) if additions else []
    if run.method == "auto":
        short = len(spec.table) <= MAX_ROWS_FOR_NUTS
        return "nuts" if short or run.settings or beyond_a_curve else "laplace"
    if run.method not in DEFAULT_DRAWS:
        raise ValueError(f"method must be 'auto', 'nuts' or 'laplace'; got {run.method!r}.")
    if run.method == "laplace" and run.settings:
        names = ", ".join(run.settings)
        raise TypeError(f"method='laplace' takes no sampler settings; got {names}.")
    if run.method == "laplace" and beyond_a_curve:
        raise ValueError(
            f"method='laplace' cannot take {', '.join(map(repr, beyond_a_curve))}, which you added "
            "to pymc_model: it takes only terms in a single γ and nothing else. Use method='nuts'."
        )
    return run.method


def _checked(draws: int, chains: int) -> int:
    if draws < 4 or chains < 1:
        raise ValueError(f"Need at least 4 draws and 1 chain; got {draws} and {chains}.")
    if draws * chains > MAX_DRAWS:
        raise ValueError(
            f"{chains:,} chains of {draws:,} draws pass the limit of {MAX_DRAWS:,} draws in all. "
            "A few thousand are enough for any interval; lower draws=."
        )
    return draws
