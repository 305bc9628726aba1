"""Forward-mode automatic differentiation to second order, row by row.

A jet is a value that carries its first and second derivatives. A family's formulas are run on jets
to get the row weights D of the fast path's Hessian, XᵀDX. Unlike a compiled graph, this costs
nothing to start, and goes to other processes as plain arrays.
"""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Jet:
    """A value with its derivatives with respect to numbered inputs.

    `first[i]` is ∂/∂xᵢ, and `second[i, j]` is ∂²/∂xᵢ∂xⱼ for i ≤ j. An absent entry is zero.
    """

    value: Any
    first: dict[int, Any]
    second: dict[tuple[int, int], Any] = field(default_factory=dict)

    __array_ufunc__ = None  # so that array * jet comes here instead of making an array of jets

    def chain(self, value: Any, slope: Any, curvature: Any) -> "Jet":
        """Return g(u) by the chain rule, where u is this jet.

            ∂ᵢg = g′·∂ᵢu,    ∂ᵢ∂ⱼg = g′·∂ᵢ∂ⱼu + g″·∂ᵢu·∂ⱼu

        `value`, `slope` and `curvature` are g, g′ and g″ at `self.value`.
        """
        times_curvature = _scaled(self.first, curvature)
        outer = {
            (i, j): a * b
            for i, a in times_curvature.items()
            for j, b in self.first.items()
            if i <= j
        }
        return Jet(value, _scaled(self.first, slope), _added(_scaled(self.second, slope), outer))

    def __add__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value + other, self.first, self.second)
        first, second = _added(self.first, other.first), _added(self.second, other.second)
        return Jet(self.value + other.value, first, second)

    def __mul__(self, other: Any) -> "Jet":
        if not isinstance(other, Jet):
            return Jet(self.value * other, _scaled(self.first, other), _scaled(self.second, other))
        second = _added(_scaled(self.second, other.value), _scaled(other.second, self.value))
        for i, a in self.first.items():
            for j, b in other.first.items():
                key, cross = (min(i, j), max(i, j)), 2 * a * b if i == j else a * b
                second[key] = second[key] + cross if key in second else cross
        first = _added(_scaled(self.first, other.value), _scaled(other.first, self.value))
        return Jet(self.value * other.value, first, second)

    def __pow__(self, power: float) -> "Jet":
        x = self.value
        return self.chain(
            x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2)
        )

    def __neg__(self) -> "Jet":
        return self * -1.0

    def __sub__(self, other: Any) -> "Jet":
        return self + -other

    def __rsub__(self, other: Any) -> "Jet":
        return -self + other

    def __truediv__(self, other: Any) -> "Jet":
        return self * (1.0 / other)

    def __rtruediv__(self, other: Any) -> "Jet":
        inverse = 1.0 / self.value
        square = inverse * inverse
        return self.chain(inverse, -square, 2 * square * inverse) * other

    __radd__ = __add__
    __rmul__ = __mul__


def _scaled[K](terms: dict[K, Any], factor: Any) -> dict[K, Any]:
    return {key: term * factor for key, term in terms.items()}


def _added[K](left: dict[K, Any], right: dict[K, Any]) -> dict[K, Any]:
    return left | {key: left[key] + term if key in left else term for key, term in right.items()}
