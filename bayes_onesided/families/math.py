"""The functions that a family's formulas may use, besides + - * / and powers.

Each takes a NumPy array, a PyTensor variable or a jet (a value that carries its derivatives), so
one formula serves the pseudo-outcomes, the PyMC model and the fast path.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy import special

from bayes_onesided.families.jets import Jet

__all__ = ["exp", "expit", "expm1", "log", "log1p", "log_gamma", "logsumexp", "softplus"]

type Tensor = Any


def exp(x: Tensor) -> Tensor:
    """Return eˣ."""
    if isinstance(x, Jet):
        value = np.exp(x.value)
        return x.chain(value, value, value)
    return _library(x).exp(x)


def expm1(x: Tensor) -> Tensor:
    """Return eˣ − 1."""
    if isinstance(x, Jet):
        return x.chain(np.expm1(x.value), np.exp(x.value), np.exp(x.value))
    return _library(x).expm1(x)


def log(x: Tensor) -> Tensor:
    """Return the natural logarithm."""
    if isinstance(x, Jet):
        inverse = 1 / x.value
        return x.chain(np.log(x.value), inverse, -inverse * inverse)
    return _library(x).log(x)


def log1p(x: Tensor) -> Tensor:
    """Return log(1 + x)."""
    return log(1 + x) if isinstance(x, Jet) else _library(x).log1p(x)


def expit(x: Tensor) -> Tensor:
    """Return 1 / (1 + e⁻ˣ)."""
    if isinstance(x, Jet):
        p = special.expit(x.value)
        return x.chain(p, p * (1 - p), p * (1 - p) * (1 - 2 * p))
    return special.expit(x) if _library(x) is np else _library(x).sigmoid(x)


def softplus(x: Tensor) -> Tensor:
    """Return log(1 + eˣ), without overflow."""
    if isinstance(x, Jet):
        p = special.expit(x.value)
        return x.chain(softplus(x.value), p, p * (1 - p))
    if _library(x) is np:
        return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))
    return _library(x).softplus(x)


def log_gamma(x: Tensor) -> Tensor:
    """Return log Γ(x)."""
    if isinstance(x, Jet):
        value = x.value
        return x.chain(special.gammaln(value), special.psi(value), special.polygamma(1, value))
    return special.gammaln(x) if _library(x) is np else _library(x).gammaln(x)


def logsumexp(terms: Sequence[Tensor]) -> Tensor:
    """Return log Σ exp(term) over a list, without overflow."""
    shift, exps = shifted_exps(terms)
    return log(sum(exps)) + shift


def shifted_exps(terms: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
    """Return the largest term m, treated as a constant, and exp(term − m) for each term."""
    values = [term.value if isinstance(term, Jet) else term for term in terms]
    library = next((_library(value) for value in values if _library(value) is not np), np)
    shift = reduce(library.maximum, values)
    if library is not np:
        from pytensor.gradient import disconnected_grad

        shift = disconnected_grad(shift)
    return shift, [exp(term - shift) for term in terms]


def atoms_log_mgf(tilt: Tensor, atoms: Tensor) -> Tensor:
    """Return the cumulant generating function of a law that is uniform on `atoms`.

        K(t) = log mean(exp(t·atoms))

    `atoms` is (atom,), and the result has the shape of `tilt`.
    """
    if isinstance(tilt, Jet):
        mean, second_moment = (
            atoms_mean(tilt.value, atoms, (atoms - atoms[0]) ** k) for k in (1, 2)
        )
        return tilt.chain(
            atoms_log_mgf(tilt.value, atoms), mean + atoms[0], second_moment - mean**2
        )
    library = _library(tilt)
    exponent = library.expand_dims(tilt, -1) * atoms
    shift = exponent.max(axis=-1)
    return shift + log(exp(exponent - shift[..., None]).mean(axis=-1))


def atoms_mean(tilt: Tensor, atoms: Tensor, values: Tensor) -> Tensor:
    """Return the tilted mean of `values` under a law that is uniform on `atoms`. NumPy only.

        Σ values·exp(t·atoms) / Σ exp(t·atoms)

    `atoms` and `values` are (atom,), and the result has the shape of `tilt`.
    """
    return special.softmax(np.expand_dims(tilt, -1) * atoms, axis=-1) @ values


def _library(x: Tensor) -> Any:
    """Return the module that computes with `x`: NumPy or `pytensor.tensor`."""
    if isinstance(x, np.ndarray | np.generic | float | int):
        return np
    import pytensor.tensor as pt

    return pt
