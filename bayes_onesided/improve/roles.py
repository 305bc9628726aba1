"""The features of each role that a view plays in a setting, such as "observed", "z" or "w"."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_onesided.improve.data.log import Log
from bayes_onesided.improve.data.views import View
from bayes_onesided.improve.estimators.features import FeatureRecipe, StepFeatures
from bayes_onesided.improve.estimators.products import Response
from bayes_onesided.improve.estimators.responses import SearchRows
from bayes_onesided.improve.settings import Setting


def features_by_role(
    log: Log,
    setting: Setting,
    recipe: FeatureRecipe,
    backdoor: StepFeatures,
    rng: np.random.Generator,
) -> dict[str, StepFeatures]:
    """Fit each role's features to the log. A white box's role "both" takes `backdoor` as given."""
    views, features = _views_by_role(log, setting), {"both": backdoor}
    for role in (role for role in views if role != "both"):
        role_recipe, example = recipe, next(iter(views[role].values()))
        if role in ("z", "w"):
            role_recipe = recipe.for_proxy(example, setting._n_states())
        elif role in ("incumbent", "learner"):
            role_recipe = recipe.narrow(example)
        elif role == "observed" and recipe.features != "learned":
            # A miss here costs some of the gain, but cannot mislead the judge.
            role_recipe = replace(recipe, trees=False)
        features[role] = role_recipe.fit(log, views[role], partial(_responses, role, views), rng)
    return features


def backdoor_features(log: Log, setting: Setting, recipe: FeatureRecipe) -> StepFeatures:
    """Return the features of all that a white box read. Other settings have none."""
    if not (views := _views_by_role(log, setting).get("both")):
        return {}
    return recipe.fit(log, views, partial(_responses, "both", {}), np.random.default_rng(0))


def _views_by_role(log: Log, setting: Setting) -> dict[str, dict[int, View]]:
    """Return each role's view at the steps that have it, and that some episode reached."""
    views: dict[str, dict[int, View]] = {}
    for t in (t for t, step in enumerate(log.steps) if len(step.episode)):
        roles = {"observed": log.observations(t)} | (setting._views(log, t) or {})
        for role, view in roles.items():
            views.setdefault(role, {})[t] = view
    return views


def _responses(
    role: str, views: Mapping[str, Mapping[int, View]], rows: SearchRows
) -> list[Response]:
    """Return what a role's features should predict: outcomes, the action and any other proxy."""
    if role == "observed":
        return rows.outcomes()
    proxies = [views[proxy] for proxy in ("z", "w") if proxy in views and proxy != role]
    return rows.outcomes() + rows.actions() + [r for proxy in proxies for r in rows.columns(proxy)]
