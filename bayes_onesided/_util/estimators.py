"""The user's scikit-learn estimators: their parts, and the one rule for passing weights.

Importing this loads scikit-learn, so callers import it where they need it.
"""

from collections.abc import Iterator
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from bayes_onesided._util.arrays import Floats


def fit_copy(estimator: Any, inputs: Any, target: Any, weight: Floats | None, option: str) -> Any:
    """Return a fitted copy. `option` is the argument in which the user gave the estimator.

    Weights go to the last step of each pipeline, however deep it lies in searches and ensembles.
    Metadata routing is off meanwhile, so that the result does not depend on that setting.
    """
    copy, options = clone(estimator), {}
    if weight is not None:
        options[_keyword(copy, option)] = weight
        for part in list(components(copy))[:-1]:
            if type(part) is Pipeline:
                part.__class__ = _WeightedPipeline
    with config_context(enable_metadata_routing=False):
        copy.fit(inputs, target, **options)
    return copy


class _WeightedPipeline(Pipeline):
    """A pipeline that takes weights under the name by which searches and ensembles pass them."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is not None:
            params[f"{self.steps[-1][0]}__sample_weight"] = sample_weight
        return super().fit(X, y, **params)


def _keyword(estimator: Any, option: str) -> str:
    """Return the name under which `fit` takes weights, or refuse a model that has none."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_keyword(last, option)}"
    if not has_fit_parameter(estimator, "sample_weight"):
        parameters = signature(estimator.fit).parameters.values()
        if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
            raise TypeError(
                f"The {type(estimator).__name__} in {option} takes no sample_weight, which is "
                "needed with weights=, and to learn a policy. Choose a model whose fit() takes it."
            )
        if hasattr(inner := getattr(estimator, "estimator", None), "fit"):
            _keyword(inner, option)
    for _, member in getattr(estimator, "estimators", ()):
        if hasattr(member, "fit"):
            _keyword(member, option)
    return "sample_weight"


def components(estimator: Any) -> Iterator[Any]:
    """Yield all that a copy owns, the innermost first. A frozen estimator is still the user's."""
    if isinstance(estimator, type | FrozenEstimator):
        return
    inner = estimator.get_params(deep=False) if hasattr(estimator, "get_params") else estimator
    if isinstance(inner, dict | list | tuple):
        for part in inner.values() if isinstance(inner, dict) else inner:
            yield from components(part)
    if hasattr(estimator, "fit") or hasattr(estimator, "split"):
        yield estimator
