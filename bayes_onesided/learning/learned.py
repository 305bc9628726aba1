"""A learned policy, as the user gets it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Floats
from bayes_onesided._util.checks import Answer
from bayes_onesided._util.display import Axes, Result, format_figure, reworded
from bayes_onesided.data import columns
from bayes_onesided.data.reader import Reader
from bayes_onesided.learning.features import Feature, read_features
from bayes_onesided.learning.held_out import HELD_OUT, IN_SAMPLE, LearnedValue
from bayes_onesided.learning.learners import ClassifierRule, DecisionRule
from bayes_onesided.learning.rivals import Regret
from bayes_onesided.learning.tree import json_format
from bayes_onesided.learning.tree.rules import Condition, Node, Split, Tree
from bayes_onesided.questions.export import export
from bayes_onesided.questions.scores import eligible_rows, if_eligible

if TYPE_CHECKING:
    from bayes_onesided.plots.tree import Box

MAX_LEAVES_DRAWN = 32
_MAX_RULES_SHOWN = 16


@dataclass(frozen=True, eq=False, kw_only=True)
class RuleAssessment(Answer):
    """What the fit says of a learned rule.

    `rivals` holds the best rule of each draw. `leaf_notes` holds a few phrases about each leaf of a
    tree. `payoff_has_one_sign` is true if approving never gains or never loses, so no search was
    run.
    """

    features: tuple[Feature, ...]
    value: LearnedValue
    rivals: list[DecisionRule]
    regret: Regret | None
    leaf_notes: list[list[str]]
    payoff_has_one_sign: bool


class Eligibility(NamedTuple):
    """Who may be approved at all.

    `eligible` is the user's argument, `words` describes it, and `column` is the column that it
    names, if it names one.
    """

    eligible: Any
    words: str
    reader: Reader
    column: Feature | None

    def guarding(self, tree: Tree) -> Tree:
        """Return a tree that first rejects those who are not eligible."""
        if self.column is None:
            raise TypeError(
                "JSON holds no code, so it cannot hold this policy's eligible=. Put that in a "
                "column of the table, and learn the rule again with the column's name. If it is a "
                "bo.Rule, to_sql() can hold it."
            )
        return Tree(Split(Condition(self.column, missing=False, at_most=0.5), False, tree.root))


class LearnedPolicyRecord(NamedTuple):
    """The record behind `LearnedPolicy`. A rule that was read from JSON has no assessment."""

    rule: DecisionRule
    assessment: RuleAssessment | None = None
    eligibility: Eligibility | None = None


class PlainText(str):
    """A string that a notebook shows without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


class LearnedPolicy(Result[LearnedPolicyRecord]):
    """An approval rule. Made by `Fit.learn` or `LearnedPolicy.from_json`.

    Call it on a table to get True for each applicant to approve, or pass it to `Fit.evaluate`.
    It keeps none of the applicants' rows.

    A tree may use up to 100 columns. Numbers, yes/no columns and ordered categories are cut at
    every point of their order. A category of up to 5 levels, with "missing" counted as one, is
    split into every subset. One of up to 1,000 levels is cut in the order of their mean payoffs.
    Missing values may go to either side, or stand alone. A `DecisionTreeClassifier` is grown
    greedily on the same splits. Any other classifier gets an indicator for each level and, for a
    gap, the column's median and an indicator.

    A threshold is a round number between its two neighbours, and is used as printed. A level or a
    gap that no row in a branch had goes with the larger side. In new rows, a level that was not
    seen in learning is refused, and so is a gap in a column that had none.

    Examples
    --------
    >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=0)
    >>> approved = book.data[rule(book.data)]
    """

    def __init__(self, record: LearnedPolicyRecord) -> None:
        super().__init__(record)
        self._rule, self._assessment, self._eligibility = record

    def __call__(self, data: Any) -> pd.Series:
        """Decide each row of a table, which needs only the columns that the rule uses."""
        frame = columns.as_frame(data)
        return pd.Series(
            self._approving_share([self._rule], frame) > 0, index=frame.index, name="approve"
        )

    @property
    @reworded
    def value(self) -> LearnedValue:
        """The payoff per applicant on held-out rows, beside the in-sample figure."""
        return self._require_assessment("value").value

    @property
    @reworded
    def regret(self) -> Regret:
        """The payoff per applicant forgone against the best policy of the same class."""
        regret = self._require_assessment("regret", with_draws=True).regret
        assert regret is not None
        return regret

    @property
    @reworded
    def classifier(self) -> Any:
        """The fitted copy of `learner`, or None if the policy is a tree."""
        return self._rule.fitted if isinstance(self._rule, ClassifierRule) else None

    @reworded
    def approval_probability(self, data: Any) -> pd.Series:
        """Return, for each row, the probability that the best policy of the class approves it.

        This is the share of draws whose best rule does. Those may use any of the `features`. Above
        5,000 rows, they choose their thresholds among 256 quantiles.

        Parameters
        ----------
        data
            A table with the columns that the rules may use.

        Returns
        -------
        pandas.Series

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=10)
        >>> doubtful = rule.approval_probability(book.data).between(0.2, 0.8)
        """
        rivals = self._require_assessment("approval_probability", with_draws=True).rivals
        frame = columns.as_frame(data)
        return pd.Series(
            self._approving_share(rivals, frame), index=frame.index, name="approval_probability"
        )

    @reworded
    def feature_use(self) -> pd.DataFrame:
        """Return the share of draws whose best tree splits on each feature `anywhere`, and `first`.

        `recommended` marks the features of this policy's own tree.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=10)
        >>> list(rule.feature_use())
        ['anywhere', 'first', 'recommended']
        """
        recommended = self._require_tree("splits").features
        assessment = self._require_assessment("feature_use", with_draws=True)
        trees = [rule for rule in assessment.rivals if isinstance(rule, Tree)]
        anywhere = Counter(feature for tree in trees for feature in tree.features)
        first = Counter(feature for tree in trees for feature in tree.features[:1])
        table = pd.DataFrame(
            [
                (anywhere[f] / len(trees), first[f] / len(trees), f in recommended)
                for f in assessment.features
            ],
            index=pd.Index(
                [f.name for f in assessment.features], name="feature", tupleize_cols=False
            ),
            columns=["anywhere", "first", "recommended"],
        )
        return table.sort_values(["anywhere", "first"], ascending=False, kind="stable")

    @reworded
    def rules(self) -> str:
        """Return a line for each leaf. The words decide exactly as the tree does.

        Returns
        -------
        str

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=0)
        >>> len(rule.rules().splitlines())
        2
        """
        return PlainText("\n".join([*self._eligibility_sentences(), *self._sentences()]))

    @reworded
    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the tree, with each leaf's share of the applicants and how sure its decision is.

        "Sure" is how often a draw's best rule decides an applicant of that leaf the same way.

        Parameters
        ----------
        ax
            The Axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=0)
        >>> ax = rule.plot()
        """
        from bayes_onesided.plots.tree import draw_tree

        tree = self._require_tree("tree to draw")
        if len(tree.leaves) > MAX_LEAVES_DRAWN:
            raise ValueError(
                f"The tree has {len(tree.leaves):,} leaves, and a plot can show "
                f"{MAX_LEAVES_DRAWN}. Read its rules(), or learn a smaller one."
            )
        return draw_tree(_boxes(tree.root, iter(self._leaf_notes())), ax=ax)

    @reworded
    def to_json(self) -> str:
        """Return the tree as JSON text with a format version. It holds the rules and no figures.

        Any `eligible=` must be a column's name, and becomes the tree's first split.

        Returns
        -------
        str

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=0)
        >>> text = rule.to_json()
        """
        tree = self._require_tree("JSON form")
        return json_format.dumps(self._eligibility.guarding(tree) if self._eligibility else tree)

    @reworded
    def to_sql(self, dialect: str | None = None) -> str:
        """Return a `CASE` expression that gives `'approve'` or `'reject'`, as the tree does.

        It gives NULL for a row that Python would refuse, such as one with a new level. Any
        `eligible=` must be a `bo.Rule` or a column's name.

        Parameters
        ----------
        dialect
            As in `Rule.to_sql`.

        Returns
        -------
        str

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=0)
        >>> rule.to_sql("duckdb").startswith("CASE")
        True
        """
        return export(self, dialect)

    @classmethod
    def from_json(cls, text: str | bytes) -> "LearnedPolicy":
        """Read what `to_json` gave. No fit is needed, and nothing in the text is run as code.

        Parameters
        ----------
        text
            The JSON.

        Returns
        -------
        LearnedPolicy
            It decides as the original does, and holds no figures.

        Examples
        --------
        >>> rule = fit.learn(payoff={1: 0.15, 0: -0.6}, depth=1, draws=0)
        >>> bo.LearnedPolicy.from_json(rule.to_json())(book.data).equals(rule(book.data))
        True
        """
        return cls(LearnedPolicyRecord(json_format.loads(text)))

    def _sql_decision(self, writer: Any) -> Any:
        from bayes_onesided.learning.tree.sql_format import tree_decision

        decision = tree_decision(self._require_tree("SQL form"), writer)
        return if_eligible(self._eligibility and self._eligibility.eligible, decision, writer)

    def _approving_share(self, rules: list[DecisionRule], frame: pd.DataFrame) -> Floats:
        """Return the share of the rules that approve each row. Ineligible rows get 0."""
        eligibility, votes = self._eligibility, np.zeros(len(frame))
        allowed = (
            eligible_rows(eligibility.eligible, frame, eligibility.reader) > 0
            if eligibility
            else slice(None)
        )
        features = tuple(dict.fromkeys(feature for rule in rules for feature in rule.features))
        values = read_features(features, eligible_frame := frame.iloc[allowed])
        votes[allowed] = sum(rule.decide(values, len(eligible_frame)) for rule in rules)
        return votes / len(rules)

    def _eligibility_sentences(self) -> list[str]:
        return [f"{self._eligibility.words} Reject the others."] if self._eligibility else []

    def _policy_description(self) -> str:
        """Describe the policy in words, for a report."""
        classifier_sentence = [f"Approve as a learned {type(self.classifier).__name__} says"]
        rules = self._sentences() if isinstance(self._rule, Tree) else classifier_sentence
        return " ".join([*self._eligibility_sentences(), *(f"{sentence}." for sentence in rules)])

    def _sentences(self) -> list[str]:
        tree = self._require_tree("rules")
        if isinstance(tree.root, Split) or self._assessment is None:
            return tree.sentences()
        reason = "no split was found to earn more"
        if self._assessment.payoff_has_one_sign:
            reason = f"the payoff is never {'negative' if tree.root else 'positive'}"
        return [f"{tree.sentences()[0]}: {reason}"]

    def _leaf_notes(self) -> list[list[str]]:
        return self._assessment.leaf_notes if self._assessment else [[] for _ in self._sentences()]

    def _require_tree(self, wanted: str) -> Tree:
        if not isinstance(self._rule, Tree):
            raise TypeError(
                f"This policy is a {type(self.classifier).__name__}, so it has no {wanted}. "
                "Leave out learner=, or pass a DecisionTreeClassifier."
            )
        return self._rule

    def _require_assessment(self, wanted: str, with_draws: bool = False) -> RuleAssessment:
        if self._assessment is None:
            raise AttributeError(
                f"A policy read from JSON holds only its rules, so it has no {wanted}. "
                "To value it on a table, pass it to fit.evaluate()."
            )
        if with_draws and not self._assessment.rivals:
            raise AttributeError(
                f"This policy was learned with draws=0, so it has no {wanted}. "
                "Learn it again with draws=200."
            )
        return self._assessment

    def _display(self) -> tuple[str, dict[str, str]]:
        lines = {"eligible": self._eligibility_sentences()[0]} if self._eligibility else {}
        if isinstance(self._rule, Tree):
            rules = list(zip(self._sentences(), self._leaf_notes(), strict=True))
            for number, (sentence, notes) in enumerate(rules[:_MAX_RULES_SHOWN], start=1):
                lines[f"rule {number}"] = sentence + (f"  [{', '.join(notes)}]" if notes else "")
            if len(rules) > _MAX_RULES_SHOWN:
                lines["more"] = f"see rules() for all {len(rules):,}"
        else:
            lines["classifier"] = " ".join(repr(self.classifier).split())
        if self._assessment:
            values = self.value.summary()
            lines["value, held out"] = _with_interval(values.loc[HELD_OUT])
            lines["value, in sample"] = _with_interval(values.loc[IN_SAMPLE])
            lines |= {name: _with_interval(values.loc[name]) for name in values.index[:-2]}
            if self._assessment.regret:
                lines["regret"] = _with_interval(self.regret.summary().iloc[0])
        return "LearnedPolicy", lines


def _with_interval(row: Any) -> str:
    mean, lower, upper = (format_figure(row[name]) for name in ("mean", "lower", "upper"))
    return f"{mean} per applicant, with 90% interval {lower} to {upper}"


def _boxes(node: Node, notes: Iterator[list[str]]) -> "Box":
    """Return a node and all below it as boxes to draw. `notes` yields each leaf's in turn."""
    from bayes_onesided.plots.tree import Box

    if not isinstance(node, Split):
        return Box(["Approve" if node else "Reject", *next(notes)], approve=node)
    branches = tuple(
        (
            test.predicate.removeprefix("is ").replace(" or is missing", " or missing"),
            _boxes(child, notes),
        )
        for test, child in node.branches
    )
    return Box([str(node.test.feature.name)], branches)
