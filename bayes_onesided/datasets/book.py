"""A made-up loan book: a scorecard's zones, an underwriter, and what becomes of the offers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from bayes_onesided._util.arrays import Floats
from bayes_onesided.data.durations import MAX_HORIZON
from bayes_onesided.datasets.simulation import IF_REFERRED, Simulation

# A rule declines below the first bureau score, and approves from the second.
_ZONES: dict[str, Any] = {
    "zones": (600, 690),
    "cutoff": (650, 650),
    "underwriter": (-np.inf, np.inf),
}
_COVARIATES = ("bureau_score", "new_score", "income", "debt_to_income", "home", "amount")
_MARGIN, _LOSS_GIVEN_DEFAULT = 0.15, 0.6  # as shares of the amount
_BREAK_EVEN, _POINTS_TO_DOUBLE = 650, 40  # the new score's scale
_MONTHS_TO_MATURE, _BOOK_MONTHS, _LAST_MONTH = 12, 36, np.datetime64("2025-12")
# True values are means over this many applicants, far more than in a usual book.
_POPULATION_SIZE = 1_000_000


def simulate_book(
    process: str = "zones",
    n: int = 10_000,
    *,
    selection: float = 1.0,
    test_chance: float = 0.0,
    take_up: float = 1.0,
    young: float = 0.0,
    shadow: bool = False,
    cutoffs: Sequence[float] = (),
    horizon: int | None = None,
    underwriters: int = 0,
    leniency: float = 0.8,
    random_seed: int | np.random.Generator | None = None,
) -> Simulation:
    """Make up a lender's book of applications, and keep the truth behind it.

    Past decisions rest on `bureau_score`. A `new_score` also reads `income`, `debt_to_income`,
    `home`, `amount` and bank statements, and a loan breaks even where it is about 650. The
    outcome is `repaid`, and a loan earns `profit_if_repaid` or `profit_if_default`. Nobody used
    `age_band`, but the young have lower scores, so it serves to compare groups.

    Parameters
    ----------
    process
        With `"zones"`, a rule declines bureau scores under 600 and approves those from 690, and
        an underwriter judges the rest. With `"cutoff"`, a rule approves scores from 650 and
        declines the rest. With `"underwriter"`, every application is judged.
    n
        The number of applications.
    selection
        The true γ: how much higher the underwriter's log odds of approval are for an applicant
        who would repay. It plays no part with `"cutoff"`.
    test_chance
        A reject's chance of an offer by lottery. Above 0, it adds the column `test_cell`.
    take_up
        The chance that an applicant of average bureau score takes up an offer. Those with higher
        scores do so less often. Below 1, it adds the column `booked`.
    young
        The share of applications that are under a year old, and so have no outcome yet. Above 0,
        it adds the columns `months_ago` and `matured`.
    shadow
        Whether to add `phone_tenure`, which predicts repayment and played no part in approval.
    cutoffs
        The bureau scores under which the rule declined, in force in turn for equal parts of the
        book's 36 months, such as `(560, 580, 600)`. It adds the column `month`, as the period.
    horizon
        A term in months, over which loans default or are repaid. It adds `month`, and `duration`
        in place of `matured`, and the outcome is known only where a loan has ended.
    underwriters
        How many underwriters share the judged applications, at random. Above 0, it adds the column
        `underwriter`, as the instrument. It is empty where a rule decided.
    leniency
        The SD, among the underwriters, of their log odds of approving the same application.
    random_seed
        The same seed gives the same applicants, whatever the other options.

    Returns
    -------
    Simulation
        Its `data` and `roles` go to `bo.OneSidedModel`, and its `policies` hold the new score's
        cut-off. Its `true_value` is over the population from which the applicants came.

    Examples
    --------
    >>> import bayes_onesided as bo
    >>> book = bo.datasets.simulate_book("zones", 2000, test_chance=0.05, random_seed=0)
    >>> model = bo.OneSidedModel(book.data, **book.roles)
    >>> payoff = {1: "profit_if_repaid", 0: "profit_if_default"}
    >>> new = book.true_value(book.policies["new score"], payoff=payoff)
    >>> new > book.true_value("approved", payoff=payoff)
    True
    """
    lender = _Lender(
        process,
        float(selection),
        test_chance,
        take_up,
        young,
        shadow,
        tuple(cutoffs),
        horizon,
        underwriters,
        leniency,
    )
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise ValueError(f"n must be a whole number of applications, at least 1; got {n!r}.")
    full_book = lender.book(n, np.random.default_rng(random_seed))
    return Simulation(
        data=_as_recorded(full_book),
        roles=lender.roles,
        outcomes=full_book["repaid"],
        selection=0.0 if process == "cutoff" else lender.selection,
        policies={"new score": _passes_new_score},
        _population=lender.population,
    )


@dataclass(frozen=True)
class _Lender:
    """The options of `simulate_book`, checked, and the process that makes a book from them."""

    process: str
    selection: float
    test_chance: float
    take_up: float
    young: float
    shadow: bool
    cutoffs: tuple[float, ...]
    horizon: int | None
    underwriters: int
    leniency: float

    def __post_init__(self) -> None:
        if self.process not in _ZONES:
            raise ValueError(f"process must be one of {list(_ZONES)}; got {self.process!r}.")
        if not np.isfinite(self.selection):
            raise ValueError(f"selection must be a finite number; got {self.selection!r}.")
        if self.cutoffs and (self.process == "underwriter" or not np.isfinite(self.cutoffs).all()):
            raise ValueError(
                "cutoffs must be bureau scores, with the process 'zones' or 'cutoff'; got "
                f"{self.cutoffs!r} with {self.process!r}."
            )
        if self.horizon is not None and self.horizon not in range(2, MAX_HORIZON + 1):
            raise ValueError(
                f"horizon must be from 2 to {MAX_HORIZON} months; got {self.horizon!r}."
            )
        if self.underwriters and (
            self.process == "cutoff" or self.underwriters not in range(2, _POPULATION_SIZE)
        ):
            raise ValueError(
                "underwriters must be a whole number from 2, with the process 'zones' or "
                f"'underwriter'; got {self.underwriters!r} with {self.process!r}."
            )
        if not 0 <= self.leniency < np.inf:
            raise ValueError(f"leniency must be 0 or more; got {self.leniency!r}.")
        for name, barred in (("test_chance", 1), ("take_up", 0), ("young", 1)):
            if not 0 <= (share := getattr(self, name)) <= 1 or share == barred:
                raise ValueError(
                    f"{name} must be a fraction from 0 to 1, such as 0.2, and cannot be {barred}; "
                    f"got {share!r}."
                )

    @property
    def roles(self) -> dict[str, Any]:
        optional: list[tuple[bool, dict[str, Any]]] = [
            (self.shadow, {"shadow": ["phone_tenure"], "identify": "shadow"}),
            (self.process != "underwriter", {"automatic": "automatic"}),
            (self.test_chance > 0, {"test_cell": "test_cell", "test_chance": self.test_chance}),
            (self.take_up < 1, {"booked": "booked"}),
            (self.young > 0 and not self.horizon, {"matured": "matured"}),
            (bool(self.horizon), {"duration": "duration", "horizon": self.horizon}),
            (bool(self.cutoffs or self.horizon), {"period": "month"}),
            (bool(self.underwriters), {"instrument": "underwriter"}),
        ]
        roles = {"outcome": "repaid", "approved": "approved", "covariates": list(_COVARIATES)}
        return roles | {
            k: v for wanted, extra_roles in optional if wanted for k, v in extra_roles.items()
        }

    def population(self) -> pd.DataFrame:
        return self.book(_POPULATION_SIZE, np.random.default_rng(0))

    def book(self, n: int, rng: np.random.Generator) -> pd.DataFrame:
        """Return the book with every judgement, take-up and outcome, even the unseen ones."""
        book, repayment_chance = _applicants(n, rng)
        repayment_draw, judgement_draw, lottery_draw, take_up_draw, age_draw = rng.random((5, n))
        repaid, score = repayment_draw < repayment_chance, book["bureau_score"].to_numpy()
        standard_score, standard_debt = (
            (score - 670) / 60,
            (book["debt_to_income"].to_numpy() - 0.3) / 0.12,
        )
        underwriter, leniency = self._assigned(n, rng)
        approved_if_judged = judgement_draw < expit(
            0.2
            + 0.5 * standard_score
            - 0.3 * standard_debt
            + self.selection * (repaid - 0.8)
            + leniency
        )
        months = np.interp(
            age_draw, [0, self.young, 1], [0, _MONTHS_TO_MATURE, _BOOK_MONTHS]
        ).astype(int)
        months = months if self.young else (age_draw * _BOOK_MONTHS).astype(int)
        low, high = _ZONES[self.process]
        if self.cutoffs or self.horizon:
            book["month"] = (_LAST_MONTH - months).astype("datetime64[s]")
        if self.cutoffs:
            low = np.array(self.cutoffs)[-1 - months * len(self.cutoffs) // _BOOK_MONTHS]
            high = low if self.process == "cutoff" else np.maximum(low, high)
        automatic = (score < low) | (score >= high)
        approved = np.where(automatic, score >= high, approved_if_judged)
        if not self.shadow:
            del book["phone_tenure"]
        if self.process != "underwriter":
            book["automatic"] = automatic
        if self.underwriters:
            book["underwriter"] = underwriter.mask(automatic)
        book["approved"] = approved
        if self.test_chance > 0:
            book["test_cell"] = ~approved & (lottery_draw < self.test_chance)
        if self.take_up < 1:
            book["booked"] = take_up_draw < expit(logit(self.take_up) - 0.4 * standard_score)
        if self.horizon:
            # Defaults peak at a third of the term, and half of the good loans are repaid early.
            share_of_term = np.where(
                repaid, rng.exponential(1.4, n).clip(0, 1), rng.beta(1.6, 2.2, n)
            )
            end_month = np.ceil(self.horizon * share_of_term)
            book["duration"], book["running"] = (
                np.minimum(end_month, months + 1),
                end_month > months + 1,
            )
        elif self.young > 0:
            book["months_ago"], book["matured"] = months, months >= _MONTHS_TO_MATURE
        return book.assign(repaid=repaid.astype(int), **{IF_REFERRED: approved_if_judged})

    def _assigned(self, n: int, rng: np.random.Generator) -> tuple[pd.Series, Floats]:
        """Return each application's underwriter, and what they add to its log odds of approval.

        Their leniencies are evenly spaced normal quantiles, and so are the same in every book.
        """
        count = int(self.underwriters) or 1
        scores = ndtri((np.arange(count) + 0.5) / count)
        desk = rng.spawn(1)[0].integers(count, size=n) if self.underwriters else np.zeros(n, int)
        names = pd.Categorical.from_codes(desk, pd.Index([f"U{i + 1}" for i in range(count)]))
        return pd.Series(names), self.leniency * scores[desk] / (scores.std() or 1.0)


def _applicants(n: int, rng: np.random.Generator) -> tuple[pd.DataFrame, Floats]:
    """Return what is known when people apply, and each one's chance of repaying.

    The columns are transforms of correlated normal variables, each on about the standard scale.
    """
    band = rng.choice(3, n, p=[0.28, 0.47, 0.25])
    credit, income, debt, loan_size, housing, statements, tenure = rng.standard_normal((7, n))
    credit = 0.95 * credit + 0.4 * (band - 1)
    income = 0.3 * credit + 0.15 * (band - 1) + 0.9 * income
    debt = 0.95 * debt - 0.2 * credit - 0.2 * income
    loan_size = 0.5 * income + 0.85 * loan_size
    home = np.digitize(housing + 0.3 * income + 0.5 * (band - 1), [-0.15, 1.2])
    log_odds = (
        1.7
        + 0.7 * credit
        + 0.35 * income
        - 0.4 * debt
        - 0.2 * loan_size
        + np.array([-0.2, 0.1, 0.3])[home]
        + 0.7 * statements
    )
    # The scorecard cannot see the shadow, which flattens its odds by about this factor.
    log_odds_over_break_even = 0.9 * log_odds - np.log(_LOSS_GIVEN_DEFAULT / _MARGIN)
    amount = np.clip(8000 * np.exp(0.55 * loan_size), 1000, 40_000).round(-2).astype(int)
    columns = {
        "bureau_score": np.clip(670 + 60 * credit, 300, 850).round().astype(int),
        "new_score": (_BREAK_EVEN + _POINTS_TO_DOUBLE * log_odds_over_break_even / np.log(2))
        .round()
        .astype(int),
        "income": (48_000 * np.exp(0.45 * income)).round(-2).astype(int),
        "debt_to_income": expit(-0.9 + 0.55 * debt).round(3),
        "home": pd.Categorical.from_codes(home, pd.Index(["rent", "mortgage", "own"])),
        "amount": amount,
        "age_band": pd.Categorical.from_codes(
            band, pd.Index(["under 30", "30 to 49", "50 and over"])
        ),
        "phone_tenure": (4 * np.exp(0.5 * tenure)).round(1),
        "profit_if_repaid": (_MARGIN * amount).round(2),
        "profit_if_default": (-_LOSS_GIVEN_DEFAULT * amount).round(2),
    }
    return pd.DataFrame(columns), expit(log_odds + 0.85 * tenure)


def _as_recorded(full_book: pd.DataFrame) -> pd.DataFrame:
    """Hide what a lender never learns."""
    data, known = (
        full_book.drop(columns=IF_REFERRED),
        full_book["approved"] | full_book.get("test_cell", False),
    )
    for stage in ("booked", "matured"):
        if stage in full_book:
            data[stage] = known = known & full_book[stage]
    if "duration" in full_book:
        data["duration"], known = full_book["duration"].where(known), known & ~data.pop("running")
    return data.assign(repaid=full_book["repaid"].where(known))


def _passes_new_score(table: pd.DataFrame) -> pd.Series:
    return table["new_score"] >= _BREAK_EVEN
