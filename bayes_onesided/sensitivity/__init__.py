"""How far an answer moves when a prior or an assumption does.

Each study takes a fit and returns a result with `.summary()`, `.plot()` and `.idata`. All take
these options:

policies, payoff, baseline, population, estimator
    As for `Fit.evaluate`. Without policies, a study is of the mean outcome. With a baseline, the
    status quo is shown but is never the best policy.
method
    How to refit, where a setting needs it: `"laplace"`, `"nuts"`, or None for the way the fit was
    made.
executor
    Runs the settings side by side. By default they run in turn, each on all the cores.
"""

# A fit and its settings come in, and draws under each setting go out. Read `answers.py` first,
# whose `Study` runs them all. `assumptions.py` and `prior_studies.py` make the settings.

from bayes_onesided.sensitivity.assumptions import covariates, selection, shadow_leak
from bayes_onesided.sensitivity.benchmarking import benchmarks
from bayes_onesided.sensitivity.prior_studies import power_scale, priors

__all__ = ["benchmarks", "covariates", "power_scale", "priors", "selection", "shadow_leak"]
