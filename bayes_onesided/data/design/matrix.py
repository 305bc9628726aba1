"""Building one centred design matrix from terms. It is stored as (column, row)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_onesided._util.arrays import Bools, Floats, Ints
from bayes_onesided._util.parallel import thread_map
from bayes_onesided.data.design.encoders import (
    Categorical,
    Encoder,
    Piece,
    RandomWalk,
    learn_encoder,
)
from bayes_onesided.data.design.formula import Factor, Term
from bayes_onesided.data.reader import Reader
from bayes_onesided.errors import DataError

# These limits on a design's size bound the time and memory that a fit takes.
MAX_DESIGN_COLUMNS = 1500
MAX_DESIGN_CELLS = 600_000_000
# A longer matrix is stored in single precision. Its terms are standardised, so that loses 10⁻⁷ SDs.
_MAX_DOUBLE_ROWS = 2_000_000


class EncodedFactor(NamedTuple):
    """One factor of a term, with its encoder.

    It is `reduced` if the model also has the term without this factor.
    """

    encoder: Encoder
    reduced: bool


class _Block(NamedTuple):
    """A run of matrix columns: the product of one piece from each factor of a term.

    `term` is the term's position, and `choice` is the position of the piece within each factor.
    """

    piece: Piece
    term: int
    choice: tuple[int, ...]


@dataclass(frozen=True)
class Design:
    """The recipe by which a table becomes a design matrix.

    `means` are the column means on the fitted table, which are subtracted for any table. `learned`
    names the last columns, which come from no term and are passed to `matrix` ready-made.
    """

    terms: tuple[tuple[EncodedFactor, ...], ...]
    intercept: bool
    means: tuple[float, ...] = ()
    learned: tuple[str, ...] = ()

    @cached_property
    def pieces(self) -> list[Piece]:
        """The matrix's columns in order, in runs that share a prior."""
        intercept = [Piece("intercept", ["intercept"], [1.0], False)] if self.intercept else []
        learned = [Piece(name, [name], [1.0], False) for name in self.learned]
        return intercept + [block.piece for block in self._blocks] + learned

    @cached_property
    def labels(self) -> list[str]:
        return [label for piece in self.pieces for label in piece.labels]

    @property
    def width(self) -> int:
        return len(self.labels)

    @property
    def encoders(self) -> list[Encoder]:
        return [factor.encoder for term in self.terms for factor in term]

    @property
    def period_columns(self) -> Bools:
        """A mask of the columns that belong to the random walk over periods."""
        walks = {encoder.name for encoder in self.encoders if isinstance(encoder, RandomWalk)}
        return np.array([p.name in walks for p in self.pieces for _ in p.labels], dtype=bool)

    def matrix(self, frame: pd.DataFrame, reader: Reader, learned: Floats | None = None) -> Floats:
        """Return the matrix, as (column, row), for any table that has the terms' columns.

        `learned` holds the values of the learned columns, if the design has any.
        """
        double = len(frame) <= _MAX_DOUBLE_ROWS
        matrix = np.empty((self.width, len(frame)), dtype=float if double else np.float32)
        starts = np.cumsum([self.intercept, *(len(block.piece.labels) for block in self._blocks)])
        matrix[: starts[0]], start = 1.0, starts[-1]

        def fill(term: int) -> None:
            encoded = [e.encode(frame, reader, reduced) for e, reduced in self.terms[term]]
            for block, low, high in zip(self._blocks, starts, starts[1:], strict=False):
                if block.term == term:
                    chosen = (pieces[i] for pieces, i in zip(encoded, block.choice, strict=True))
                    matrix[low:high] = reduce(_row_products, chosen)

        list(thread_map(fill, zip(dict.fromkeys(block.term for block in self._blocks))))
        if self.means:
            matrix[:start] -= np.array(self.means)[:, None]
        if self.learned:
            matrix[start:] = learned
        return matrix

    def new_levels(self, frame: pd.DataFrame, reader: Reader) -> Iterator[tuple[str, Ints]]:
        """For each pooled column, yield its piece's name and each row's new level, or -1."""
        for block in self._blocks:
            encoder, *other_encoders = (factor.encoder for factor in self.terms[block.term])
            if isinstance(encoder, Categorical) and encoder.pooled and not other_encoders:
                position = encoder.positions(frame, reader) - len(encoder.levels)
                yield block.piece.name, np.maximum(position, -1)

    @cached_property
    def _blocks(self) -> list[_Block]:
        blocks: dict[frozenset[str], _Block] = {}
        for position, term in enumerate(self.terms):
            options = [factor.encoder.pieces(factor.reduced) for factor in term]
            for choice in product(*(range(len(pieces)) for pieces in options)):
                chosen = [pieces[i] for pieces, i in zip(options, choice, strict=True)]
                name = ":".join(piece.name for piece in chosen)
                _refuse_width(math.prod(len(piece.labels) for piece in chosen), name)
                piece = Piece(
                    name,
                    [":".join(names) for names in product(*(piece.labels for piece in chosen))],
                    [math.prod(units) for units in product(*(piece.units for piece in chosen))],
                    any(piece.penalised for piece in chosen),
                    chosen[0].shared,
                )
                if piece.labels:
                    key = frozenset(piece.name for piece in chosen)
                    blocks.setdefault(key, _Block(piece, position, choice))
        return list(blocks.values())


def learn_design(
    frame: pd.DataFrame,
    reader: Reader,
    terms: list[Term],
    *,
    intercept: bool,
    formula: tuple[Term, ...],
    encoders: dict[Factor, Encoder],
) -> tuple[Design, Floats]:
    """Return the design for some `terms` of a `formula`, and its matrix on the fitted table.

    `encoders` is filled as factors are met, so that designs on one table can share them.
    """
    present = {frozenset(factor.name for factor in term) for term in ((), *formula)}
    for factor in dict.fromkeys(factor for term in terms for factor in term):
        if factor not in encoders:
            encoders[factor] = learn_encoder(frame, reader, factor)
    design = Design(
        tuple(
            tuple(
                EncodedFactor(
                    encoders[factor], frozenset(f.name for f in term if f != factor) in present
                )
                for factor in term
            )
            for term in terms
        ),
        intercept,
    )
    if design.pieces:
        widest = max(design.pieces, key=lambda piece: len(piece.labels))
        _refuse_width(design.width, widest.name)
    if design.width * len(frame) > MAX_DESIGN_CELLS:
        raise DataError(
            f"{len(frame):,} rows by {design.width:,} design columns is more than the limit of "
            f"{MAX_DESIGN_CELLS:,} cells. Use fewer terms, or sample the rows and pass weights=."
        )
    matrix = design.matrix(frame, reader)
    means = matrix.mean(axis=1, dtype=float)
    means[: int(intercept)] = 0.0
    matrix -= means[:, None]
    return replace(design, means=tuple(means.tolist())), matrix


def refuse_many_terms(terms: Sequence[Term]) -> None:
    """Refuse terms that cannot fit in a design, before any column is read."""
    if len(terms) >= MAX_DESIGN_COLUMNS:
        raise DataError(
            f"The model has {len(terms):,} terms, and the limit is {MAX_DESIGN_COLUMNS:,} columns "
            "of a design. Use fewer covariates: keep those that approval could have depended on."
        )


def _refuse_width(width: int, widest: str) -> None:
    if width > MAX_DESIGN_COLUMNS:
        raise DataError(
            f"The design has {width:,} columns or more, and the limit is {MAX_DESIGN_COLUMNS:,}. "
            f"The widest term is {widest!r}. Merge its rare levels, use fewer covariates, or give "
            "formulas with linear terms in place of the smooths."
        )


def _row_products(left: Floats, right: Floats) -> Floats:
    """Return the interaction: each row of `left` times each row of `right`."""
    return (left[:, None] * right[None]).reshape(len(left) * len(right), -1)
