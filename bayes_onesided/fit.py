"""The `Fit` class: a posterior, and all that can be asked of it."""

from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayes_onesided import storage
from bayes_onesided._util.checks import require_positive, warn
from bayes_onesided._util.display import Axes, Displayed, Result, record_of, reworded
from bayes_onesided._util.files import checked_destination, write_atomically
from bayes_onesided._util.parallel import single_threaded, using_executor
from bayes_onesided._util.seeds import as_seed
from bayes_onesided.diagnostics.suite import Examiner, checks_table
from bayes_onesided.estimation.estimators import InfluenceFunctions
from bayes_onesided.estimation.idata import as_idata, plain_summary
from bayes_onesided.evaluation.cutoffs import CutoffOptions, cutoffs
from bayes_onesided.evaluation.selection import selection_estimates
from bayes_onesided.evaluation.values import evaluate_with_checks, mean
from bayes_onesided.families import Family
from bayes_onesided.inference import predictions
from bayes_onesided.inference.posterior import Posterior
from bayes_onesided.inference.sampling import adopt_trace
from bayes_onesided.learning import recommend
from bayes_onesided.learning.learned import LearnedPolicy
from bayes_onesided.loans.backtest import backtest, rewind
from bayes_onesided.loans.curves import DefaultCurve, default_curve
from bayes_onesided.loans.monitor import Monitor, monitor
from bayes_onesided.prediction.imputation import impute
from bayes_onesided.prediction.predict import predict
from bayes_onesided.prediction.unseen import UnseenLaw
from bayes_onesided.questions.arguments import Arguments
from bayes_onesided.questions.question import Question, read_question
from bayes_onesided.report.review import review
from bayes_onesided.results.cutoff import Cutoff
from bayes_onesided.results.mean_outcome import MeanOutcome
from bayes_onesided.results.policy_values import PolicyValues
from bayes_onesided.results.selection import Selection, describe_selection
from bayes_onesided.results.strategy import StrategyCurve
from bayes_onesided.scorecards.cross_fitting import cross_fitted_scores
from bayes_onesided.scorecards.inferred import inferred_sample
from bayes_onesided.scorecards.metrics import read_scores, score_metrics
from bayes_onesided.scorecards.planning.plan import PlanRequest, plan_test
from bayes_onesided.scorecards.planning.results import Plan
from bayes_onesided.scorecards.results import ScoreMetrics
from bayes_onesided.sensitivity.results import Comparison
from bayes_onesided.specification.description import describe
from bayes_onesided.specification.priors import Priors


class Fit(Displayed):
    """A model's posterior. Made by `OneSidedModel.fit`, `Fit.from_idata` or `bo.load`.

    Examples
    --------
    >>> fit = model.fit(method="laplace", draws=50, random_seed=1, progressbar=False)
    >>> isinstance(fit, bo.Fit)
    True
    """

    def __init__(self, posterior: Posterior) -> None:
        self._posterior, self._influence = posterior, InfluenceFunctions(posterior)
        self._examiner, self._wording = Examiner(self._influence), posterior.spec.words
        self._unseen = UnseenLaw(self._influence)

    @classmethod
    def from_idata(
        cls, model: Any, idata: xr.DataTree, *, random_seed: int | np.random.Generator | None = 0
    ) -> "Fit":
        """Take draws that you sampled from a `OneSidedModel`'s `pymc_model`.

        The answers use these draws, so whatever you added to that model reaches them, and your
        own variables stay in `idata`. Draws that were made for another table or model are refused.

        Parameters
        ----------
        model
            The `OneSidedModel`.
        idata
            What `pm.sample` or another sampler returned for its `pymc_model`.
        random_seed
            Sets the bootstrap weights of later calls.

        Returns
        -------
        Fit

        Examples
        --------
        >>> import pymc as pm
        >>> with model.pymc_model:  # doctest: +SKIP
        ...     idata = pm.sample()
        >>> own = bo.Fit.from_idata(model, idata)  # doctest: +SKIP
        """
        posterior = adopt_trace(model._spec, model._additions(), idata, as_seed(random_seed))
        warn(posterior.doubts, posterior.spec.words)
        return cls(posterior)

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws behind every answer, as an ArviZ DataTree in the user's units.

        `posterior` has the PyMC model's variables, in which γ is `selection`, and the approval
        model's `eta`. It is a copy: to answer from other draws, use `Fit.from_idata`.

        `log_likelihood` has one term, named `row`, for each row that was judged or has an
        outcome. So `az.loo` compares models of the outcome and of approval, and not values of γ.
        It is left out beyond 100 million cells of draws by rows.

        Examples
        --------
        >>> fit.idata["posterior"]["selection"].dims
        ('chain', 'draw')
        """
        return as_idata(self._influence)

    @reworded
    def summary(self, *, prob: float = 0.9) -> pd.DataFrame:
        """Return γ and the plain coefficients, without the terms of curves and pooled levels.

        Parameters
        ----------
        prob
            The mass of the equal-tailed intervals.

        Returns
        -------
        DataFrame
            With `mean`, `sd`, `lower` and `upper`. Rows are named as in `az.summary(fit.idata)`.

        Examples
        --------
        >>> fit.summary().index[0]
        'selection'
        """
        return plain_summary(self._posterior, prob)

    @property
    @reworded
    def priors(self) -> Priors:
        """The priors, as given.

        Examples
        --------
        >>> isinstance(fit.priors, bo.Priors)
        True
        """
        return self._posterior.spec.priors

    @reworded
    def selection(self) -> Selection:
        """Return what is known of γ: the prior, each source of evidence, and the posterior.

        γ is how much one unit of the outcome raised the log odds of approval, among applicants
        who look alike. Its draws are those of `selection` in `idata`.

        Returns
        -------
        Selection
            It has `summary()`, `plot()` and `idata`.

        Examples
        --------
        >>> "posterior" in fit.selection().summary().index
        True
        """
        return Selection(selection_estimates(self._influence))

    @reworded
    def mean(
        self,
        *,
        by: Any = None,
        population: Any = None,
        estimator: str = "debiased",
        executor: Executor | None = None,
    ) -> MeanOutcome:
        """Return the mean outcome among all, approved and rejected applicants.

        Parameters
        ----------
        by, population, estimator, executor
            As in `evaluate`.

        Returns
        -------
        MeanOutcome
            The three means with their intervals, beside the missing-at-random estimates.

        Examples
        --------
        >>> list(fit.mean().summary().index)
        ['all', 'approved', 'rejected']
        """
        with using_executor(executor):
            question = Question.mean(Arguments.of(self._influence, population), by)
            record = mean(self._influence, question, estimator)
            return MeanOutcome(self._examiner.with_fit_doubts(record, question))

    @reworded
    def evaluate(
        self,
        policies: Any,
        *,
        payoff: Any = None,
        baseline: Any = None,
        by: Any = None,
        population: Any = None,
        estimator: str = "debiased",
        outcome_range: tuple[float, float] | None = None,
        executor: Executor | None = None,
    ) -> PolicyValues:
        """Return what each policy, and the status quo, earns per applicant.

        Parameters
        ----------
        policies
            A mapping from names to policies. A policy is a `bo.Rule`, a constant, a column name,
            an array, a Series (aligned by index), or a function of the table, and gives booleans
            or probabilities. A function gets a pandas table without the outcome. It may use the
            approval column, so it is called a few times, with that column set each way. A
            `bo.Strategy` can also refer applicants to an underwriter.
        payoff
            The gain from approving; rejecting gains 0. For an outcome with levels, a mapping from
            each level to a number, a column name or an array. A numeric outcome is its own
            payoff, or takes a `bo.Payoff`. With `duration=`, it may be a `bo.LoanPayoff`.
        baseline
            The policy that gains and swap sets are measured against, such as the strategy in
            force, or the name of one of the `policies`. The default is the status quo: the past
            decisions, which blend every cut-off that the book has had.
        by
            A column, a Series, an array, or a list of columns. Values are then per applicant in
            each group.
        population
            Another table of applicants to answer for, such as next quarter's. It needs the
            covariates, and whatever the policies, payoff and groups read, but no shadow, decision
            or outcome. Arrays and Series then refer to its rows. Its status quo is the book's
            chance of approval for applicants who look alike.
        estimator
            `"debiased"` survives a wrong family. `"eif"` is the paper's influence function, and
            `"plugin"` trusts the model fully. `"missing_at_random"` is the usual doubly
            robust estimate, for comparison.
        outcome_range
            The least and greatest possible values of a numeric outcome, for worst-case bounds.
        executor
            Runs the blocks of work. The default is a thread for each core.

        Returns
        -------
        PolicyValues
            Paired draws of every value, with `summary()`, `compare()` and `plot()`.

        Examples
        --------
        >>> payoff = {1: "profit_if_repaid", 0: "profit_if_default"}
        >>> values = fit.evaluate({"new": bo.Rule("new_score >= 650")}, payoff=payoff)
        >>> list(values.summary().index)
        ['status quo', 'new']
        """
        with using_executor(executor):
            question = Question.read(
                self._arguments(baseline, population), policies, payoff, by, baseline
            )
            record = evaluate_with_checks(self._influence, question, estimator, outcome_range)
            return PolicyValues(self._examiner.with_fit_doubts(record, question))

    @reworded
    def predict(self, data: Any = None, *, given: str = "all") -> predictions.Prediction:
        """Return draws of the mean outcome, and of the past chance of approval, for each row.

        The model's guesses are corrected along its plain terms, so that they add up to what `mean`
        says. A warning names any column in which new rows lie outside the fitted range.

        Parameters
        ----------
        data
            A table with the covariates. The default is the fitted table. If it lacks a shadow, the
            prediction is averaged over the shadows of applicants who look alike.
        given
            Whether the mean is among `"all"`, `"approved"` or `"rejected"` applicants like the row.

        Returns
        -------
        Prediction

        Examples
        --------
        >>> fit.predict(book.data.head(3)).summary().shape
        (3, 5)
        """
        return self._examiner.with_fit_doubts(predict(self._unseen, data, given)).prediction

    @reworded
    def posterior_predictive(
        self, *, draws: int = 200, random_seed: int | np.random.Generator | None = None
    ) -> xr.DataTree:
        """Return simulated `approved` and `outcome` beside the observed, for `az.plot_ppc_dist`.

        Parameters
        ----------
        draws
            How many tables to simulate.
        random_seed
            The default is the fit's own seed.

        Returns
        -------
        DataTree
            With the groups `posterior_predictive` and `observed_data`.

        Examples
        --------
        >>> fit.posterior_predictive(draws=5)["posterior_predictive"]["approved"].shape
        (1, 5, 3000)
        """
        rng = np.random.default_rng(
            self._posterior.rng("predictive") if random_seed is None else random_seed
        )
        return predictions.posterior_predictive(self._posterior, draws, rng)

    @reworded
    def learn(
        self,
        *,
        payoff: Any = None,
        depth: int = recommend.DEFAULT_DEPTH,
        features: Any = None,
        min_leaf: float = recommend.DEFAULT_MIN_LEAF,
        learner: Any = None,
        draws: int = 200,
        folds: int = 5,
        eligible: Any = None,
        baseline: Any = None,
        estimator: str = "debiased",
        executor: Executor | None = None,
    ) -> LearnedPolicy:
        """Return the approval rule with the greatest expected payoff, and how sure we are of it.

        Parameters
        ----------
        payoff
            The gain from approving, as in `evaluate`.
        depth
            1 or 2. Every tree of that depth is searched.
        features
            The columns that the rule may use: numbers, yes/no or categories, missing values or not.
            The default is the covariates and shadows. A column left out still serves the model.
        min_leaf
            The fewest rows in a leaf: a count, or a share if under 1.
        learner
            A scikit-learn classifier that takes sample weights, or a pipeline that ends in one, to
            use in place of the exact search. `DecisionTreeClassifier(max_depth=4)` gives a deeper
            tree. It is copied, not changed.
        draws
            In how many of the fit's draws to find the best rule, for `approval_probability`,
            `feature_use` and `regret`. This takes most of the time, and 0 skips it.
        folds
            For the held-out value, rows (or clusters) are shuffled into this many folds, and each
            is decided by a rule learned on the earlier ones.
        eligible
            A policy, such as the knock-out rules, that stays in force. The rule is learned among
            those who pass it, and approves nobody else.
        baseline, estimator, executor
            As in `evaluate`.

        Returns
        -------
        LearnedPolicy
            A policy that can be called on new applicants, with its held-out value.

        Examples
        --------
        >>> policy = fit.learn(payoff={1: 0.2, 0: -1.0}, depth=1, features=["new_score"], draws=0)
        >>> len(policy(book.data))
        3000
        """
        with using_executor(executor):
            search = recommend.LearnOptions(
                depth, features, min_leaf, learner, draws, folds, eligible
            )
            record = recommend.learn(
                self._influence,
                self._arguments(baseline),
                payoff,
                baseline,
                search,
                estimator,
            )
            return LearnedPolicy(
                record._replace(
                    assessment=record.assessment
                    and self._examiner.with_fit_doubts(record.assessment)
                )
            )

    @reworded
    def cutoffs(
        self,
        score: Any,
        *,
        higher_is_better: bool,
        payoff: Any = None,
        bad: Any = None,
        at: Sequence[float] | None = None,
        eligible: Any = None,
        refer_cost: Any = None,
        baseline: Any = None,
        population: Any = None,
        estimator: str = "debiased",
        executor: Executor | None = None,
    ) -> StrategyCurve:
        """Return the value, approval rate and bad rate of each cut-off on a score.

        Parameters
        ----------
        score
            A numeric column, Series or array with a value for every applicant. If it drove past
            approvals, it must also be among the covariates.
        higher_is_better
            True approves scores at or above the cut-off, and False those at or below it.
        payoff
            The gain from approving, as in `evaluate`.
        bad
            What counts towards the bad rate: one or more levels of the outcome or, for a numeric
            outcome, a function of it. The default is the worse of two levels, the levels that lose
            money on the average loan, or a number whose payoff is negative.
        at
            The cut-offs to try. The default is a round number near each percentile of the score, or
            each of its values if there are at most 100. The limit is 1,000 cut-offs. With
            `refer_cost` the default is 40, and the limit 100.
        eligible
            A policy, such as the knock-out rules, that stays in force at every cut-off.
        refer_cost
            What a referral costs, as in `bo.Strategy`. If it is given, even as 0, every pair of
            cut-offs is valued: the stricter approves, and the other refers to the underwriters.
        baseline, population, estimator, executor
            As in `evaluate`.

        Returns
        -------
        StrategyCurve
            The figures at each cut-off, from which `best()` picks one as a policy.

        Examples
        --------
        >>> curve = fit.cutoffs("new_score", higher_is_better=True, payoff={1: 0.2, 0: -1.0})
        >>> bool(curve.summary()["approval_rate"].is_monotonic_decreasing)
        True
        """
        with using_executor(executor):
            options = CutoffOptions(
                higher_is_better, payoff, bad, at, eligible, refer_cost, baseline, estimator
            )
            record = cutoffs(self._influence, self._arguments(baseline, population), score, options)
            return StrategyCurve(self._examiner.with_fit_doubts(record))

    @reworded
    def inferred_sample(
        self,
        *,
        weight: Hashable = "weight",
        estimator: str = "debiased",
        executor: Executor | None = None,
    ) -> pd.DataFrame:
        """Return one table for training a scorecard on all applicants.

        A row whose outcome is known appears once. Any other appears once for each level of the
        outcome, weighted by that level's chance given the row's columns and its past decision.
        The weights add up to the debiased estimate, so they allow for selection on the outcome.
        They speak only for the covariates and shadows, which `attrs["modelled"]` lists. The
        table does not carry the uncertainty: judge a scorecard with `score_metrics`.

        Parameters
        ----------
        weight
            The name of the new column of weights. It must not be in the table already.
        estimator, executor
            As in `evaluate`.

        Returns
        -------
        DataFrame
            Your columns and index, with the outcome filled in under its commonest spelling. Each
            applicant's weights add up to 1, times any sampling weight and count. Do not
            cross-validate on it, since every inferred outcome knows every fold: use `out_of_fold`.

        Examples
        --------
        >>> sample = fit.inferred_sample()
        >>> round(sample["weight"].sum())
        3000
        """
        with using_executor(executor):
            record = inferred_sample(self._influence, weight, estimator)
            return self._examiner.with_fit_doubts(record).sample

    @reworded
    def out_of_fold(
        self,
        estimator: Any,
        *,
        features: Any,
        bad: Any = None,
        folds: int = 5,
        random_seed: int | np.random.Generator | None = None,
        executor: Executor | None = None,
    ) -> pd.Series:
        """Return honest scores from a scorecard that is trained with inferred rejects.

        For each fold, the model is fitted again without it, by the fast path. A copy of the
        estimator is trained on that fit's `inferred_sample`, and scores the fold. Clusters stay
        whole. Judge the card by these scores, and train it on all of `inferred_sample` for use.

        Parameters
        ----------
        estimator
            A scikit-learn classifier or pipeline that takes sample weights and gives
            probabilities. It is copied, not changed.
        features
            The columns to train on, which should be among the covariates and shadows.
        bad
            The outcome's bad levels, as in `score_metrics`.
        folds
            The number of folds, and so of refits.
        random_seed
            Sets the folds, and any `random_state` that the estimator leaves unset. The default
            follows from the fit's own seed.
        executor
            Runs the refits' blocks of work.

        Returns
        -------
        Series
            Each row's chance of going bad, so higher is worse. Its name is `chance_of_bad`.

        Examples
        --------
        >>> from sklearn.linear_model import LogisticRegression
        >>> risk = fit.out_of_fold(LogisticRegression(), features=["debt_to_income"], folds=2)
        >>> len(risk), bool(risk.between(0, 1).all())
        (3000, True)
        """
        with using_executor(executor):
            seed = self._posterior.rng("out of fold") if random_seed is None else random_seed
            record = cross_fitted_scores(
                self._influence, estimator, features, bad, folds, np.random.default_rng(seed)
            )
            return self._examiner.with_fit_doubts(record).scores

    @reworded
    def impute(
        self, m: int, *, random_seed: int | np.random.Generator | None = None
    ) -> list[pd.DataFrame]:
        """Return completed copies of the table, to analyse apart and pool by Rubin's rules.

        Each copy fills the missing outcomes from its own draw of the posterior, and leaves the seen
        outcomes as they are. A missing number is taken from a similar row whose outcome was seen,
        so floors, ceilings, grids and each group's spread are kept. So are differences between
        clusters.

        Parameters
        ----------
        m
            The number of tables, such as 30.
        random_seed
            The default follows from the fit's own seed.

        Returns
        -------
        list of pandas.DataFrame
            Their mean outcome agrees with `mean`. They carry only the relations that the model
            has terms for. With `counts=`, each applicant gets a row.

        Examples
        --------
        >>> tables = fit.impute(3)
        >>> [int(table["repaid"].isna().sum()) for table in tables]
        [0, 0, 0]
        """
        rng = self._posterior.rng("impute") if random_seed is None else random_seed
        record = impute(self._unseen, m, np.random.default_rng(rng))
        return self._examiner.with_fit_doubts(record).tables

    @reworded
    def score_metrics(
        self,
        scores: Any,
        *,
        higher_is_better: bool | Mapping[Any, bool],
        bad: Any = None,
        bands: int = 10,
        estimator: str = "debiased",
        executor: Executor | None = None,
    ) -> ScoreMetrics:
        """Return each score's AUC, Gini, KS and bad rate by band, among all applicants.

        Parameters
        ----------
        scores
            A list of columns, or a mapping from each name to a column, a Series, an array or a
            function of the table. A score that drove past approvals must also be a covariate. One
            that was trained on this book must come from `out_of_fold`.
        higher_is_better
            Whether a higher score means a safer applicant, for all scores or by name.
        bad
            One or more levels of the outcome or, for a numeric outcome, a function of it. Of two
            levels, the default is the one that is not the event, unless the event has a name such
            as "bad" or "default". The result says which it took.
        bands
            The number of bands of equal size. Equal scores stay in one band.
        estimator, executor
            As in `evaluate`.

        Returns
        -------
        ScoreMetrics
            The figures with their intervals, beside those among the approved alone. On a long
            table they use fewer of the fit's draws, but at least 200.

        Examples
        --------
        >>> metrics = fit.score_metrics(["bureau_score"], higher_is_better=True)
        >>> bool(metrics.summary()["auc_lower"].iloc[0] > 0.5)
        True
        """
        with using_executor(executor):
            rankings = read_scores(scores, higher_is_better, self._posterior.spec.table)
            record = score_metrics(self._influence, rankings, bad, bands, estimator)
            return ScoreMetrics(self._examiner.with_fit_doubts(record))

    @reworded
    def plan_test(
        self,
        policy: Any,
        *,
        payoff: Any = None,
        bands: Any,
        volume: float,
        budget: float | None = None,
        horizon: float | None = None,
        eligible: Any = None,
        baseline: Any = None,
        executor: Executor | None = None,
    ) -> Plan:
        """Return how many rejects to approve at random in each band, to settle a policy's gain.

        Parameters
        ----------
        policy, payoff
            One policy, and the gain from approving, as in `evaluate`.
        bands
            A column, a Series or an array of up to 50 labels. Each band gets its own chance.
        volume
            The number of applications that will come in while the test runs.
        budget
            The expected loss that the test's loans may cost, in the payoff's units. The default is
            the budget at which the test's worth most exceeds its cost. If no test pays for itself,
            that is a small one, and the result says so.
        horizon
            The number of applications that the decision will then apply to. It scales the test's
            worth, and the default is `volume`.
        eligible
            A policy, such as the knock-out rules, that says who may enter the lottery.
        baseline, executor
            As in `evaluate`.

        Returns
        -------
        Plan
            The chances, their expected cost, the interval to expect after a refit, and what the
            better decision is worth.

        Examples
        --------
        >>> bands = pd.qcut(book.data["bureau_score"], 5, labels=False)
        >>> plan = fit.plan_test(1, payoff={1: 0.2, 0: -1.0}, bands=bands, volume=5000, budget=20)
        >>> bool(plan.test_chance().between(0, 1).all())
        True
        """
        with using_executor(executor):
            arguments, sizes = self._arguments(baseline), (volume, budget, horizon)
            request = PlanRequest.read(arguments, policy, baseline, payoff, bands, eligible, *sizes)
            return Plan(self._examiner.with_fit_doubts(plan_test(self._influence, request)))

    @reworded
    def default_curve(
        self, policy: Any = None, *, by: Any = None, executor: Executor | None = None
    ) -> DefaultCurve:
        """Return the share of loans that have gone bad by each age. It needs `duration=`.

        Parameters
        ----------
        policy
            Whose loans, as in `evaluate`. The default is those that were approved.
        by
            A column of groups, such as the vintage, each of which gets a curve.
        executor
            Runs the sums over the rows. The default is a thread for each core.

        Returns
        -------
        DefaultCurve
            With `summary()` and `plot()`.

        Examples
        --------
        >>> curve = running.default_curve(lambda d: d["new_score"] >= 650)
        >>> len(curve.summary())
        24
        """
        with using_executor(executor):
            record = default_curve(self._influence, policy, by)
            return DefaultCurve(self._examiner.with_fit_doubts(record))

    @reworded
    def monitor(self, loans: Any, *, judged: Any = None, by: Any = None) -> Monitor:
        """Set new loans' defaults so far against what the fit expects. It needs `duration=`.

        Parameters
        ----------
        loans
            A table with the model's columns, the duration and the outcome. If it has the columns
            of the decision too, rows that did not become loans are left out. Rows that the model
            cannot read, such as a new channel's, are set aside and counted apart.
        judged
            Whether an underwriter picked each loan: yes or no for all, or a column. By default
            the column of `automatic=` says, or else the loans were decided as the book's were.
        by
            Segments to watch too, as in `evaluate`. All the rows share one 5% chance of a false
            alarm.

        Returns
        -------
        Monitor
            With `alarm`, `summary()` and `plot()`.

        Examples
        --------
        >>> running.monitor(running_book.data).summary().index[0]
        'all'
        """
        return Monitor(self._examiner.with_fit_doubts(monitor(self._influence, loans, judged, by)))

    @reworded
    def backtest(self, as_of: Any) -> Monitor:
        """Refit on what was known on a day, and set that fit's forecasts against what followed.

        It needs `duration=`, and dates in `period=`, on which the loans are taken to open. It
        tests only loans that were made, and not what is said of rejected applicants.

        Parameters
        ----------
        as_of
            The last day that the earlier fit may know of. A month stands for its last day.

        Returns
        -------
        Monitor
            With the defaults since then, of the loans that were running and of those made later.

        Examples
        --------
        >>> list(running.backtest("2025-03-31").summary().index)
        ['all', 'running then', 'made later']
        """
        rewound = rewind(self._influence, as_of)
        # That estimator's doubts are those that do not concern γ, which a back-test cannot test.
        doubts = Examiner(rewound.influence).doubts("missing_at_random")
        record = backtest(self._influence, rewound, doubts)
        warn(record.doubts, self._wording)
        return Monitor(record)

    @reworded
    def diagnose(
        self, *, policies: Any = None, payoff: Any = None, executor: Executor | None = None
    ) -> pd.DataFrame:
        """Return a row for each check, with its `figure`, `verdict` and `advice`.

        `measure` says what the figure is. A verdict is `ok`, `warn`, `fail` or `untestable`. Draw
        the evidence behind a row with `plot_check`.

        Parameters
        ----------
        policies, payoff
            As for `evaluate`. The values at a second root, and the gap between the estimators, are
            then those of the policies instead of the mean outcome.
        executor
            Runs the blocks of work. The default is a thread for each core.

        Returns
        -------
        DataFrame
            A row for each check.

        Examples
        --------
        >>> "overlap" in fit.diagnose().index
        True
        """
        with using_executor(executor):
            arguments = Arguments.of(self._influence)
            question = read_question(arguments, policies, payoff)
            warn(arguments.doubts, self._wording)
            return checks_table(self._examiner.all(question), self._wording)

    @reworded
    def plot_check(self, check: str, *, ax: Axes | None = None) -> Axes:
        """Draw the evidence behind a row of `diagnose`.

        Parameters
        ----------
        check
            `"prior"`, `"shadow assumption"`, `"one root"`, `"plausibility"`, `"overlap"` or
            `"outcome fit"`.
        ax
            Where to draw. The default is a new figure.

        Returns
        -------
        Axes

        Examples
        --------
        >>> ax = fit.plot_check("overlap")
        """
        return self._examiner.plot(check, ax)

    @reworded
    def report(
        self,
        path: str | PathLike[str],
        *,
        values: PolicyValues | None = None,
        policy: LearnedPolicy | None = None,
        cutoffs: StrategyCurve | Cutoff | None = None,
        sensitivity: Sequence[Comparison] | None = None,
        include: Sequence[Any] = (),
        volume: float | None = None,
        currency: str | None = None,
        stress: float = 1.5,
        title: str | None = None,
        prob: float = 0.9,
        executor: Executor | None = None,
    ) -> Path:
        """Write one HTML page with the recommendation, values, sensitivity, checks and assumptions.

        The page needs no network and runs no script. It holds no applicant's row. With `duration=`
        and dates, its appendix refits once for a back-test, unless you `include` one.

        Parameters
        ----------
        path
            The HTML file to write.
        values
            From this fit's `evaluate`. Without it, the recommendation concerns `policy` or, failing
            that, the page describes the mean outcome. Gains are over the `baseline=` of that call.
        policy
            From `learn`. It adds a section.
        cutoffs
            What `best` chose from `cutoffs`. The recommendation then concerns that choice and its
            limits, and any `values` are only shown beside it. A whole curve just adds a section.
        sensitivity
            Results of `bo.sensitivity` to show. By default the curves over γ and over a leak are
            computed, with no refit; `[]` skips them.
        include
            Any other results of this fit, such as those of `score_metrics` and `plan_test`. Each
            adds a section.
        volume, currency
            Amounts are totals for this many applications, in this currency, such as `"€"` or
            `"USD"`. By default they are per applicant, in the payoff's own units. The
            ranges for one batch are for that volume, or else for 1,000 applications.
        stress
            The page's stressed case multiplies the odds of a bad outcome by this. 1 leaves it out.
        title
            The page's heading.
        prob
            The mass of every interval.
        executor
            Runs the refits and the blocks of work.

        Returns
        -------
        Path
            The file that was written.

        Examples
        --------
        >>> import tempfile
        >>> values = fit.evaluate({"everyone": 1}, payoff={1: 0.2, 0: -1.0})
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.report(f"{folder}/report.html", values=values, sensitivity=[]).name
        'report.html'
        """
        with using_executor(executor):
            from bayes_onesided.report.blocks import Style
            from bayes_onesided.report.page import render  # It loads matplotlib.

            style = Style.of(prob, volume, currency)
            checked_destination(path)
            studies: Any = [sensitivity] if isinstance(sensitivity, Comparison) else sensitivity
            others: Any = [include] if isinstance(include, Result) else include
            record = review(
                self._examiner,
                record_of(values, PolicyValues, "values", "fit.evaluate"),
                record_of(policy, LearnedPolicy, "policy", "fit.learn"),
                record_of(cutoffs, (StrategyCurve, Cutoff), "cutoffs", "fit.cutoffs or its best"),
                studies
                and [record_of(s, Comparison, "sensitivity", "bo.sensitivity") for s in studies],
                [record_of(r, Result, "include", "a call on this fit") for r in others],
                volume,
                require_positive(stress, "stress", "a factor on the odds"),
            )
            return write_atomically(path, render(record, title, style).encode())

    @reworded
    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file. It holds the applicants' rows, so guard it as you do the table.

        Parameters
        ----------
        path
            The file, which `bo.load` opens.

        Returns
        -------
        None

        Examples
        --------
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/fit.nc")
        """
        storage.save(self._influence, path)

    def _arguments(self, baseline: Any, population: Any = None) -> Arguments:
        """Return the reader for a call that measures gains."""
        arguments = Arguments.of(self._influence, population)
        arguments.doubts.extend(self._examiner.blended_baseline_doubts(baseline))
        return arguments

    def _display(self) -> tuple[str, dict[str, str]]:
        posterior = self._posterior
        lines = {"draws": posterior.origin} | describe_selection(self._influence)
        if posterior.run.problems:
            lines["warning"] = posterior.run.problem_message
        return "Fit", lines | describe(posterior.spec)


def load(
    path: str | PathLike[str], *, families: Sequence[Family | type[Family]] = (), boost: Any = None
) -> Fit:
    """Open a file written by `Fit.save`. Nothing in it is run as code.

    Parameters
    ----------
    path
        The file.
    families
        If the fit used a family of your own, its class or an instance.
    boost
        If the fit learned columns with a regressor of your own, that regressor with the same
        settings. It is needed only for new rows, and for studies that change the covariates.
        It is refused if it does not reproduce the columns that were saved.

    Returns
    -------
    Fit
        It gives the same answers as the fit that was saved. If a later release has moved them, a
        warning says by how much.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.nc")
    ...     loaded = bo.load(f"{folder}/fit.nc")
    >>> loaded.priors == fit.priors
    True
    """
    with single_threaded():
        posterior, header = storage.load(path, families, boost)
        fit = Fit(posterior)
        warn(storage.moved_answers(header, fit._influence, repr(fspath(path))), fit._wording)
    return fit
