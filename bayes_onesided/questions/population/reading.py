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
from bayes_onesided.questions.amounts import read_row_numbers
from bayes_onesided.questions.groups import group_columns, read_groups
from bayes_onesided.questions.payoffs import read_payoff
from bayes_onesided.questions.population.record import Population

_MAX_TREE_ROWS = 20_000
_MAX_UNEXPLAINED = 0.3  # of the variance, from which a policy or score has information of its own
_MAX_GROUP_SCALE = 5.0  # caps a group's reweighting, so that a few rows cannot dominate

type BookAndNew = tuple[Floats, Floats]  # for the book, and for the new applicants


def read_on_both(
    population: Population, argument: Any, read: Callable[[Any, Table], Floats], what: str = ""
) -> tuple[BookAndNew, list[Doubt]]:
    """Read one of the user's arguments on both tables.

    If the book cannot have it, each of its rows borrows the value of a new applicant who looks
    alike. Give `what` for an argument that may know more of the outcome than the model does.
    """
    table = population.table
    with _explaining_absent_columns(population, what or "the payoff"):
        new = read(argument, table)
    if _may_be_in_book(population, argument):
        with suppress(DataError, KeyError, AttributeError):
            return (read(argument, table.book), new), []
    donors, unexplained = _match_donors(population, np.atleast_2d(new))
    doubt = Doubt(
        f"Only the new applicants have {what}, and it does not follow from the model's "
        "columns. It gets no credit for anything more that it knows of the outcome. Give it "
        "as a column that both tables have, or as a function of such columns."
    )
    return (new[..., donors], new), [doubt] if what and unexplained > _MAX_UNEXPLAINED else []


def read_payoff_on_both(population: Population, payoff: Any) -> BookAndNew:
    """Return the payoff as (term, row), for the book and for the new applicants."""

    def joined(argument: Any, book: Table, what: str) -> Floats:
        return np.concatenate(
            read_on_both(population, argument, partial(read_row_numbers, what=what))[0]
        )

    book = population.table.book
    amounts = read_payoff(payoff, book, joined)
    return amounts[:, : len(book)], amounts[:, len(book) :]


def at_population_size(population: Population, book: Floats, new: Floats) -> BookAndNew:
    """Scale each term of the book's payoff, (term, row), to its mean size among the new applicants.

    The book's residuals correct the total for those applicants, so they must be in their money.
    """
    table = population.table
    weights = table.book.weight * population.ratio, table.weight
    book_size, new_size = (
        np.average(np.abs(np.nan_to_num(amounts)), axis=1, weights=weight)
        for amounts, weight in zip((book, new), weights, strict=True)
    )
    return book * np.nan_to_num(ratio(new_size, book_size), nan=1.0)[:, None], new


def read_groups_on_both(population: Population, by: Any) -> tuple[Ints, Ints, list[Any], Floats]:
    """Return the groups of both tables, their labels, and the weights of the book's rows.

    Within each group the book is weighted up or down to the group's share of the population.
    """
    table, book = population.table, population.table.book
    with _explaining_absent_columns(population, "by="):
        new, labels = read_groups(by, table)
    if by is None:
        return np.zeros(len(book), dtype=int), new, labels, population.ratio
    in_book = _groups_in_book(population, by, labels)
    if in_book is None:
        indicators = new == np.argsort(-np.bincount(new))[:10, None]
        in_book = new[_match_donors(population, indicators.astype(float))[0]]
    weight, in_book = population.ratio * (in_book >= 0), np.maximum(in_book, 0)
    target_weight = np.bincount(new, table.weight) * len(book) / len(table)
    scale = ratio(target_weight, np.bincount(in_book, book.weight * weight, len(labels)))
    return (
        in_book,
        new,
        labels,
        weight * np.minimum(np.nan_to_num(scale), _MAX_GROUP_SCALE)[in_book],
    )


def _groups_in_book(population: Population, by: Any, labels: list[Any]) -> Ints | None:
    """Return each book row's group among the `labels`, or −1 if it is in none of them.

    Return None unless the book has every one of those groups.
    """
    book = population.table.book
    if all(_may_be_in_book(population, p) for p in group_columns(by, population.table)):
        with suppress(DataError):
            group, book_labels = read_groups(by, book)
            positions = {book.reader.level(label): i for i, label in enumerate(labels)}
            position = np.array(
                [positions.get(book.reader.level(label), -1) for label in book_labels]
            )
            if len(set(position) - {-1}) == len(labels):
                return position[group]
    return None


def _may_be_in_book(population: Population, argument: Any) -> bool:
    named = not isinstance(argument, tuple | Mapping) and (callable(argument) or is_name(argument))
    return named or population.table.made_for_book(argument)


@contextmanager
def _explaining_absent_columns(population: Population, what: str) -> Iterator[None]:
    try:
        yield
    except (DataError, KeyError, AttributeError) as error:
        cause = str(error).partition(". ")[0]
        if wanted := [name for name in population.table.absent if repr(name) in cause]:
            role = "shadow" if wanted[0] in population.table.roles.shadow else "horizon"
            raise DataError(
                f"The population has no values for the {role} {wanted[0]!r}, which {what} needs. "
                "Add that column, or use only what is known of the new applicants."
            ) from error
        raise


def _match_donors(population: Population, values: Floats) -> tuple[Ints, float]:
    """Pair each row of the book with a new row whose columns suggest the same `values`.

    Also return the share of the values' variance that the columns leave unexplained.
    """
    from sklearn.tree import DecisionTreeRegressor

    rng, terms = np.random.default_rng(population.seed), population.terms
    sample = rng.permutation(values.shape[1])[:_MAX_TREE_ROWS]
    x, y = np.vstack([matrix[:, sample] for matrix in terms.new]).T, values[:, sample].T
    book = np.vstack(terms.book).T
    # A tree follows a weighted sum of columns poorly, so it is handed the best such sum.
    slopes = np.linalg.solve(x.T @ x + np.eye(x.shape[1]), x.T @ (y - y.mean(axis=0)))
    x, book = np.c_[x, x @ slopes], np.c_[book, book @ slopes]
    tree = DecisionTreeRegressor(max_leaf_nodes=128, min_samples_leaf=5, max_depth=10)
    leaves = tree.set_params(random_state=0).fit(x, y).apply(x)
    order, book_leaves = np.argsort(leaves, kind="stable"), tree.apply(book)
    start, stop = (np.searchsorted(leaves[order], book_leaves, side) for side in ("left", "right"))
    residual_variance = np.mean((y - tree.predict(x).reshape(y.shape)) ** 2)
    return sample[order[rng.integers(start, stop)]], float(
        residual_variance / (y.var(axis=0).mean() + 1e-12)
    )
