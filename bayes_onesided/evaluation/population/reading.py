"""Policies, payoffs, scores and groups, read for the new applicants and for the book as well."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from bayes_onesided._util.arrays import Floats, Ints, ratio
from bayes_onesided._util.checks import Doubt
from bayes_onesided.data.alignment import is_name
from bayes_onesided.data.table import Table
from bayes_onesided.errors import DataError
from bayes_onesided.evaluation import inputs
from bayes_onesided.evaluation.population.record import Population

_MOST_ROWS = 20_000
_UNEXPLAINED = 0.3  # of the variance, from which a policy or score has information of its own
_MOST_SCALE = 5.0

type Both = tuple[Floats, Floats]  # for the book, and for the new applicants


def on_both(
    population: Population, given: Any, read: Callable[[Any, Table], Floats], what: str = ""
) -> tuple[Both, list[Doubt]]:
    """Read one of the user's arguments on both tables.

    If the book cannot have it, each of its rows borrows the value of a new applicant who looks
    alike. Give `what` for an argument that may know more of the outcome than the model does.
    """
    table = population.table
    with _without_shadows(population, what or "the payoff"):
        new = read(given, table)
    if _may_be_in_book(population, given):
        with suppress(DataError, KeyError, AttributeError):
            return (read(given, table.book), new), []
    donors, unexplained = _donors(population, np.atleast_2d(new))
    doubt = Doubt(
        f"Only the new applicants have {what}, and it does not follow from the model's "
        "columns. It gets no credit for anything more that it knows of the outcome. Give it "
        "as a column that both tables have, or as a function of such columns."
    )
    return (new[..., donors], new), [doubt] if what and unexplained > _UNEXPLAINED else []


def read_payoff(population: Population, payoff: Any) -> Both:
    def joined(given: Any, book: Table, what: str) -> Floats:
        return np.concatenate(on_both(population, given, partial(inputs.per_row, what=what))[0])

    book = population.table.book
    amounts = inputs.read_payoff(payoff, book, joined)
    return amounts[:, : len(book)], amounts[:, len(book) :]


def read_groups(population: Population, by: Any) -> tuple[Ints, Ints, list[Any], Floats]:
    """Return the groups of both tables, their labels, and the weights of the book's rows.

    Within each group the book is weighted up or down to the group's share of the population.
    """
    table, book = population.table, population.table.book
    with _without_shadows(population, "by="):
        new, labels = inputs.read_groups(by, table)
    if by is None:
        return np.zeros(len(book), dtype=int), new, labels, population.ratio
    old = _own_groups(population, by, labels)
    if old is None:
        indicators = new == np.argsort(-np.bincount(new))[:10, None]
        old = new[_donors(population, indicators.astype(float))[0]]
    weight, old = population.ratio * (old >= 0), np.maximum(old, 0)
    wanted = np.bincount(new, table.weight) * len(book) / len(table)
    scale = ratio(wanted, np.bincount(old, book.weight * weight, len(labels)))
    return old, new, labels, weight * np.minimum(np.nan_to_num(scale), _MOST_SCALE)[old]


def _own_groups(population: Population, by: Any, labels: list[Any]) -> Ints | None:
    """Return the book's own groups, or −1 for any other, if it has all of the population's."""
    book = population.table.book
    if all(_may_be_in_book(population, p) for p in inputs.group_parts(by, population.table)):
        with suppress(DataError):
            group, own = inputs.read_groups(by, book)
            wanted = {book.reader.level(label): i for i, label in enumerate(labels)}
            position = np.array([wanted.get(book.reader.level(label), -1) for label in own])
            if len(set(position) - {-1}) == len(labels):
                return position[group]
    return None


def _may_be_in_book(population: Population, given: Any) -> bool:
    named = not isinstance(given, tuple | Mapping) and (callable(given) or is_name(given))
    return named or population.table.made_for_book(given)


@contextmanager
def _without_shadows(population: Population, what: str) -> Iterator[None]:
    try:
        yield
    except (DataError, KeyError, AttributeError) as error:
        cause = str(error).partition(". ")[0]
        if wanted := [name for name in population.table.absent if repr(name) in cause]:
            raise DataError(
                f"The population has no values for the shadow {wanted[0]!r}, which {what} needs. "
                "Add that column, or use only what is known of the new applicants."
            ) from error
        raise


def _donors(population: Population, values: Floats) -> tuple[Ints, float]:
    """Pair each row of the book with a new row whose columns suggest the same `values`.

    Also return the share of the values' variance that the columns leave unexplained.
    """
    from sklearn.tree import DecisionTreeRegressor

    rng, terms = np.random.default_rng(population.seed), population.terms
    some = rng.permutation(values.shape[1])[:_MOST_ROWS]
    x, y = np.vstack([matrix[:, some] for matrix in terms.new]).T, values[:, some].T
    book = np.vstack(terms.book).T
    # A tree follows a weighted sum of columns poorly, so it is handed the best such sum.
    slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ (y - y.mean(axis=0)))
    x, book = np.c_[x, x @ slopes], np.c_[book, book @ slopes]
    tree = DecisionTreeRegressor(max_leaf_nodes=128, min_samples_leaf=5, max_depth=10)
    leaves = tree.set_params(random_state=0).fit(x, y).apply(x)
    order, wanted = np.argsort(leaves, kind="stable"), tree.apply(book)
    start, stop = (np.searchsorted(leaves[order], wanted, side) for side in ("left", "right"))
    left = np.mean((y - tree.predict(x).reshape(y.shape)) ** 2)
    return some[order[rng.integers(start, stop)]], float(left / (y.var(axis=0).mean() + 1e-12))
