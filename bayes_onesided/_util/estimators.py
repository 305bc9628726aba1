"""The user's scikit-learn estimators: their parts, and the one rule for passing weights.

Importing this loads scikit-learn, so callers import it where they need it.
"""

from collections.abc import Iterator
from inspect import Parameter, signature
from typing import Any

from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from bayes_onesided._util.arrays import Floats


def fit_copy(estimator: Any, inputs: Any, target: Any, weight: Floats | None, option: str) -> Any:
    """Return a fitted copy. `option` is the argument in which the user gave the estimator.

    Weights go to each model, however deep it lies in pipelines, searches and other wrappers, and
    not to plain transformers. The user's setting of metadata routing has no effect. Some
    wrappers take weights only with it on, and some only with it off, so the copy decides.
    """
    copy, routed, options = clone(estimator), False, {}
    if weight is not None:
        for part in components(copy):
            _fill_placeholders(part)
        parts, options = list(components(copy)), {"sample_weight": weight}
        routed = any(map(_needs_routing, parts)) and all(map(_supports_routing, parts))
        _require_weights(copy, option, routed)
    with config_context(enable_metadata_routing=routed):
        if routed:
            for part in components(copy):
                _request_weights(part)
        elif weight is not None:
            copy = _with_weighted_pipelines(copy)
            options = {_keyword(copy): weight}
        copy.fit(inputs, target, **options)
    return copy


def _grids(search: Any) -> list[dict[str, Any]]:
    """Return the grids of a search, or none for any other estimator."""
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    return [grids] if isinstance(grids, dict) else list(grids)


def _candidates(search: Any, name: str) -> list[Any]:
    """Return the estimators that a search tries as the named step."""
    values = (grid.get(name) for grid in _grids(search))
    return [x for v in values if isinstance(v, list | tuple) for x in v if hasattr(x, "fit")]


def _fill_placeholders(search: Any) -> None:
    """Put a candidate in each empty step that a search always fills, since weights follow it."""
    grids = _grids(search)
    for name, step in search.estimator.get_params().items() if grids else ():
        empty = step is None or (isinstance(step, str) and step == "passthrough")
        if empty and all(name in grid for grid in grids) and (tried := _candidates(search, name)):
            search.estimator.set_params(**{name: clone(tried[0])})


def _require_weights(estimator: Any, option: str, routed: bool) -> None:
    """Refuse a model that cannot take weights."""
    if isinstance(estimator, Pipeline):
        return _require_weights(estimator.steps[-1][1], option, routed)
    if not routed and _needs_routing(estimator):
        raise TypeError(
            f"The {type(estimator).__name__} in {option} takes sample_weight only by metadata "
            "routing, which another part of that model does not support. Replace one of the two."
        )
    members = [member for _, member in getattr(estimator, "estimators", ())]
    if hasattr(estimator, "fit") and not has_fit_parameter(estimator, "sample_weight"):
        parameters = signature(estimator.fit).parameters.values()
        if not any(parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters):
            raise TypeError(
                f"The {type(estimator).__name__} in {option} takes no sample_weight, which is "
                "needed with weights=, and to learn a policy. Choose a model whose fit() takes it."
            )
        members.append(getattr(estimator, "estimator", None))
    tried = (x for grid in _grids(estimator) for name in grid for x in _candidates(estimator, name))
    for member in (*members, *tried):
        if hasattr(member, "predict"):
            _require_weights(member, option, routed)
    return None


def _needs_routing(part: Any) -> bool:
    """Tell whether a model is a wrapper, such as RFECV, that takes weights by routing alone."""
    if isinstance(part, Pipeline | TransformedTargetRegressor) or not hasattr(part, "predict"):
        return False
    if _grids(part) or hasattr(part, "estimators") or has_fit_parameter(part, "sample_weight"):
        return False
    return _supports_routing(part) and _is_router(part)


def _supports_routing(part: Any) -> bool:
    if not hasattr(part, "get_metadata_routing"):
        return not hasattr(part, "fit")
    try:
        with config_context(enable_metadata_routing=True):
            part.get_metadata_routing()
    except NotImplementedError:  # This is how AdaBoost and its like say so.
        return False
    return True


def _request_weights(part: Any) -> None:
    """Have a model and its scorers ask for weights, and a transformer decline them."""
    for method in ("fit", "partial_fit", "score"):
        request = getattr(part, f"set_{method}_request", None)
        if request and "sample_weight" in signature(request).parameters:
            request(sample_weight=hasattr(part, "predict") or method == "score")
    if (scoring := getattr(part, "scoring", None)) is None or not _is_router(part):
        return
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    part.scoring = (
        {name: _weighted_scorer(scorer) for name, scorer in scoring.items()}
        if isinstance(scoring, dict)
        else _weighted_scorer(scoring)
    )


def _is_router(part: Any) -> bool:
    return not isinstance(get_routing_for_object(part), MetadataRequest)


def _weighted_scorer(scoring: Any) -> Any:
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        return scoring
    scorer = get_scorer(scoring)
    request = get_routing_for_object(scorer)
    if isinstance(request, MetadataRequest) and "sample_weight" in request.score.requests:
        scorer.set_score_request(sample_weight=True)
    return scorer


class _WeightedPipeline(Pipeline):
    """A pipeline that takes weights under the name by which wrappers pass them without routing."""

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is not None:
            params[f"{self.steps[-1][0]}__sample_weight"] = sample_weight
        return super().fit(X, y, **params)


def _keyword(estimator: Any) -> str:
    """Return the name under which `fit` takes weights without routing."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        return f"{name}__{_keyword(last)}"
    return "sample_weight"


def _with_weighted_pipelines(part: Any) -> Any:
    """Return an estimator, or any of its settings, with every pipeline a `_WeightedPipeline`."""
    if type(part) in (list, tuple):
        return type(part)(map(_with_weighted_pipelines, part))
    if type(part) is dict:
        return {name: _with_weighted_pipelines(value) for name, value in part.items()}
    if isinstance(part, type | FrozenEstimator) or not hasattr(part, "get_params"):
        return part
    old = part.get_params(deep=False)
    new = _with_weighted_pipelines(old)
    if type(part) is Pipeline:
        return _WeightedPipeline(**new)
    return part.set_params(**{name: new[name] for name in old if new[name] is not old[name]})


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
