"""`OneSidedModel`, which takes a table and its roles, and fits the model."""

from collections.abc import Hashable, Sequence
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

import numpy as np

from bayes_onesided._util.checks import Doubt, warn
from bayes_onesided._util.display import Displayed, reworded
from bayes_onesided._util.parallel import single_threaded, using_executor
from bayes_onesided._util.seeds import as_seed
from bayes_onesided._util.wording import Wording
from bayes_onesided.data.reader import READER
from bayes_onesided.data.roles import Roles
from bayes_onesided.families import Family
from bayes_onesided.fit import Fit
from bayes_onesided.inference import predictions
from bayes_onesided.inference.additions import Additions
from bayes_onesided.inference.posterior import Run
from bayes_onesided.inference.sampling import regress_and_scan, sample
from bayes_onesided.specification.automatic import require_visible_rule, with_rules
from bayes_onesided.specification.description import describe
from bayes_onesided.specification.horizon import with_horizon_as_covariate, with_horizon_term
from bayes_onesided.specification.learned import Boost
from bayes_onesided.specification.priors import Priors
from bayes_onesided.specification.spec import read_table_and_family, read_terms, specify


class OneSidedModel(Displayed):
    """A model of approval, and of an outcome that is seen only for the approved.

    It checks the table and chooses terms, but samples nothing. Its repr states every choice.
    Wherever one column is named, a Series (aligned by index) or an array may stand instead.

    Parameters
    ----------
    data
        A pandas or Polars table of every applicant, the rejected too. It is copied.
    outcome
        The outcome's column. It is read only for loans that were booked and have matured.
    approved
        A yes/no column. If left out, the rows with an outcome are the approved.
    covariates
        Columns that may have driven approval.
    shadow
        Columns that predict the outcome but played no part in approval.
    instrument
        A column that moved approval and has no other tie to the outcome, such as the underwriter
        who took the case, an interviewer or a random incentive. It may be labels or a number, and
        empty where a rule decided. New applicants do not need it.
    event
        The level that counts as 1, for two labels such as good and bad. With a family of two
        levels, it is the label that takes the higher score.
    family
        The outcome's distribution, from `bo.families`. The default is Bernoulli for two values,
        else Gaussian.
    outcome_formula, approval_formula
        Right-hand sides, such as `"s(age) + income * home"`, that replace the default terms.
    identify
        How far a shadow is trusted. With `"shadow"` it is taken to be sound, as in the paper. With
        `"bound"` it may leak into approval, so γ is only taken to lie between 0 and its answer.
        `"auto"` weighs those two readings, and lets a test cell or a jump decide between them.
        With `"formula"`, γ is also learned from the shape of the terms, which must be right.
    priors
        A `bo.Priors`.
    weights
        A column of sampling weights, as when only some of the rejected were kept.
    cluster
        A column that marks rows that belong together, such as repeat applications.
    counts
        A column that says how many identical applicants each row is, in a grouped table.
    approved_as
        The label, or labels, of `approved` that mean approved. Every other means rejected.
    special
        Codes that are not amounts, such as -999: a list for all the covariates and shadows, or a
        mapping from column to list. Each code gets an indicator of its own.
    automatic
        A yes/no column: a rule on recorded columns decided this row, either way, with no
        judgement. The columns that the rule read must be among the covariates.
    test_cell, test_chance
        A yes/no column: the process rejected this row, and a lottery then approved it. It counts
        as rejected whatever `approved` says, and its outcome is read. `test_chance` is a reject's
        chance in that lottery: a number, or a column that may hold zeros. On an approved row, that
        column is read only if its value could be a reject's.
    booked
        A yes/no column: the offer was taken up. One that was not has no outcome and earns
        nothing. It may be empty on rejects.
    matured
        A yes/no column: the outcome is known by now. Set it by the loan's age, never by whether
        it has already defaulted. Other loans earn like matured ones with the same columns.
    duration, horizon, bad
        For loans that may still run, in place of `matured`. `duration` is how many periods each
        was watched, until it ended or the data were cut, and the outcome is empty while it runs.
        A loan is bad only if it defaults by its `horizon`, a number from 2 to 600 or a column. A
        horizon that varies joins the covariates, and a row that is no loan and has none takes that
        of a random loan, with a warning. `bad` is the outcome's value for a default. Unless you
        say, it is an event that is named like one, such as `charged_off`, or else the level that
        is not the event.
    period
        When each application was decided: dates, numbers or an ordered category. Approval and the
        outcome may then drift, each by a shrunk walk that is never extrapolated, and
        `Fit.diagnose` says when approval changed. Dates are grouped by month, or by day if they
        span under four months, and over 240 distinct numbers are cut into 60 bands. A date far
        from the rest is named, and counts in the nearest period. `Fit.predict` takes rows without
        the column to be of the latest period. In a new table, the order of the categories places
        a new label.
    boost
        Whether to add learned columns to the terms: out-of-fold boosted guesses of approval and
        of each shadow, which catch steps and interactions. `"auto"` adds them from 3,000 rows, if
        there is no formula and they predict better than the additive terms. `True` always adds
        them, `False` never does, and a scikit-learn regressor makes them in place of the trees.
        Each guess learns from at most 80,000 rows and 40 columns, with fixed seeds, and a shadow
        of categories gets one for each of its three commonest levels. Whatever this says, a
        cut-off with exceptions gets a column of its own, unless there is an `approval_formula`.
    selection_by
        A column of 2 to 20 groups, such as a trial's arms or a lender's channels. Each group has
        its own γ. The column joins the covariates if it is not among them.
    wording
        `"lending"`, or `"missing"` for a trial or a survey. Reprs, plots, messages and the report
        then speak of observed and missing outcomes. `summary()` and `idata` keep their labels.

    Examples
    --------
    >>> model = bo.OneSidedModel(
    ...     book.data,
    ...     outcome="repaid",
    ...     approved="approved",
    ...     covariates=["bureau_score", "new_score", "income"],
    ...     automatic="automatic",
    ...     test_cell="test_cell",
    ...     test_chance=0.05,
    ... )
    """

    def __init__(
        self,
        data: Any,
        *,
        outcome: Any,
        approved: Any = None,
        covariates: Sequence[Hashable] = (),
        shadow: Sequence[Hashable] = (),
        instrument: Any = None,
        event: Hashable | None = None,
        family: Family | None = None,
        outcome_formula: str | None = None,
        approval_formula: str | None = None,
        identify: str = "auto",
        priors: Priors | None = None,
        weights: Any = None,
        cluster: Any = None,
        counts: Any = None,
        approved_as: Any = None,
        special: Any = None,
        automatic: Any = None,
        test_cell: Any = None,
        test_chance: Any = None,
        booked: Any = None,
        matured: Any = None,
        duration: Any = None,
        horizon: Any = None,
        bad: Hashable | None = None,
        period: Any = None,
        boost: Any = "auto",
        selection_by: Any = None,
        wording: str = "lending",
    ) -> None:
        roles = Roles.of(
            outcome=outcome,
            approved=approved,
            covariates=covariates,
            shadow=shadow,
            instrument=instrument,
            event=event,
            weights=weights,
            cluster=cluster,
            counts=counts,
            approved_as=approved_as,
            automatic=automatic,
            test_cell=test_cell,
            test_chance=test_chance,
            booked=booked,
            matured=matured,
            duration=duration,
            horizon=horizon,
            bad=bad,
            period=period,
            selection_by=selection_by,
        )
        self._wording = Wording.of(wording, getattr(data, "columns", ()))
        with self._wording.rewording_errors(), single_threaded():
            table, family = read_table_and_family(
                data, roles, family, READER.with_special_codes(special, roles.modelled)
            )
            guesses = list[Doubt]()
            table = with_horizon_as_covariate(with_rules(table), guesses)
            terms = read_terms(table, outcome_formula, approval_formula)
            if table.roles.horizon not in roles.modelled:
                terms = with_horizon_term(terms, table)
            priors = Priors() if priors is None else priors
            self._spec = specify(table, terms, family, identify, priors, Boost.of(boost), wording)
            require_visible_rule(self._spec)
        self._wording, self._built_variables = self._spec.words, frozenset[str]()
        warn((*guesses, *self._spec.doubts), self._wording)

    @property
    @reworded
    def priors(self) -> Priors:
        """The priors, as given."""
        return self._spec.priors

    @cached_property
    def pymc_model(self) -> Any:
        """The model as a plain `pm.Model`, in which γ is the variable `selection`.

        Making it scans the evidence on γ. Whatever you add to it is sampled by `fit`. To use
        another sampler, pass that sampler's draws to `Fit.from_idata`.
        """
        from bayes_onesided.inference import pymc_model

        model = pymc_model.build(pymc_model.Named(self._spec, *regress_and_scan(self._spec)))
        self._built_variables = frozenset(model.named_vars)
        return model

    def _additions(self) -> Additions:
        """Return what the user has added to `pymc_model`, without making it."""
        return Additions.of(self._spec, vars(self).get("pymc_model"), self._built_variables)

    @reworded
    def prior_predictive(
        self, *, draws: int = 1000, random_seed: int | np.random.Generator | None = None
    ) -> predictions.PriorPredictive:
        """Return what the priors imply: approval rates, outcomes and the odds ratio of approval.

        Parameters
        ----------
        draws
            The number of draws from the priors.
        random_seed
            The same seed gives the same result.

        Returns
        -------
        PriorPredictive
            With `summary()` and `plot()`.

        Examples
        --------
        >>> "odds_ratio" in model.prior_predictive(draws=50, random_seed=0).summary().index
        True
        """
        return predictions.prior_predictive(self._spec, draws, np.random.default_rng(random_seed))

    @reworded
    def fit(
        self,
        *,
        method: str = "auto",
        draws: int | None = None,
        chains: int = 2,
        random_seed: int | np.random.Generator | None = None,
        progressbar: bool = True,
        executor: Executor | None = None,
        **sampler_kwargs: Any,
    ) -> Fit:
        """Draw from the posterior.

        Parameters
        ----------
        method
            `"nuts"`, or `"laplace"` for the fast path, which warns when NUTS is needed. `"auto"`
            takes NUTS up to 20,000 rows, or if you give its options, and else the fast path,
            whose draws it corrects if they are inaccurate.
        draws, chains
            `draws` are for each chain: by default 1,000 with NUTS and 500 on the fast path.
        random_seed
            The same seed gives the same draws, and the same numbers from all that follows.
        progressbar
            Whether this call, and later long calls on the fit, show their progress.
        executor
            Runs the regressions and the scan over γ. The default is a thread for each core.
        **sampler_kwargs
            Passed to `nutpie.sample`, such as `tune`, `target_accept` and `cores`.

        Returns
        -------
        Fit
            The posterior, from which every answer follows with no refit.

        Examples
        --------
        >>> fit = model.fit(method="laplace", draws=25, random_seed=0, progressbar=False)
        >>> fit.idata["posterior"].sizes["draw"]
        25
        """
        with using_executor(executor):
            spec, seed = self._spec, as_seed(random_seed)
            additions = self._additions()
            run = Run(
                method=method,
                chains=chains,
                seed=seed,
                settings=sampler_kwargs,
                progressbar=progressbar,
            )
            posterior = sample(spec, run, draws, additions=additions)
            fit = Fit(posterior)
            warn(posterior.doubts + fit._examiner.misfit_doubts(), self._wording)
            return fit

    def _display(self) -> tuple[str, dict[str, str]]:
        return "OneSidedModel", describe(self._spec)
