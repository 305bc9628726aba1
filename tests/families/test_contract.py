"""What every family must do, checked against quadrature, enumeration and finite differences."""

import pickle
from functools import cached_property

import numpy as np
import pytest

from bayes_onesided.families.jets import Jet
from bayes_onesided.families.math import exp
from tests.families.cases import CASES

ROWS = 5
TILTS = (-0.7, 0.0, 0.4)


class Subject:
    """A calibrated family, with a few rows' linear predictors and outcomes."""

    def __init__(self, case):
        rng = np.random.default_rng(1)
        f = rng.standard_normal(40_000)
        self.case, self.family, self.seen = case, case.family, case.draw(rng, f, f).astype(float)
        self.calibration = self.family.calibrate(self.seen)
        self.constants, self.predictors = self.calibration.constants, self.calibration.predictors
        self.linear = [p.centre + p.unit * rng.normal(0, 0.5, ROWS) for p in self.predictors]
        self.encoded = self.family.encode(self.seen[:ROWS], self.constants)
        # A binned law has a histogram for its density, and finer atoms for all the rest.
        self.tolerance = 0.01 if "cuts" in self.constants else 1e-6

    def law(self, linear, constants=None):
        pairs = zip(self.predictors, linear, strict=True)
        inputs = [exp(value) if p.link == "log" else value for p, value in pairs]
        return self.family.law(inputs, constants or self.constants)

    @cached_property
    def support(self):
        y = self.case.support
        return y[(self.seen.min() <= y) & (y <= self.seen.max())] if "cuts" in self.constants else y

    @cached_property
    def mass(self):
        """The probability of each point of the support, as (row, point), from `logp` alone."""
        law = self.law([value[:, None] for value in self.linear])
        density = np.exp(law.logp(self.family.encode(self.support, self.constants)))
        return density * (np.gradient(self.support) if self.case.continuous else 1)

    def formulas(self, linear, tilt, encoded, constants=None):
        law = self.law(linear, constants)
        return [law.logp(encoded), law.log_mgf(tilt)]


@pytest.fixture(scope="module", params=CASES)
def subject(request):
    return Subject(CASES[request.param])


def test_the_density_sums_to_one(subject):
    np.testing.assert_allclose(subject.mass.sum(axis=1), 1, atol=subject.tolerance / 2)


def test_the_stated_range_holds_all_of_the_density(subject):
    low, high = subject.family.outcome_range
    outside = (subject.support < low) | (subject.support > high)
    assert low < high and not subject.mass[:, outside].any()


@pytest.mark.parametrize("tilt", TILTS)
def test_k_and_the_tilted_means_follow_from_the_density(subject, tilt):
    law, y = subject.law(subject.linear), subject.support
    score = subject.case.selected_on(y)
    tilted = subject.mass * np.exp(tilt * score)
    close = {"atol": subject.tolerance, "rtol": 1e-6}
    np.testing.assert_allclose(law.log_mgf(tilt), np.log(tilted.sum(axis=1)), **close)
    tilted /= tilted.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(law.tilted_mean(tilt), tilted @ score, **close)
    outcomes = tilted[:, 1:].T if subject.family.levels else [tilted @ y]
    np.testing.assert_allclose(law.tilted_outcomes(tilt), outcomes, **close)


@pytest.mark.parametrize("tilt", TILTS)
def test_the_tilted_mean_is_the_slope_of_k(subject, tilt):
    law = subject.law(subject.linear)
    slope = (law.log_mgf(tilt + 1e-5) - law.log_mgf(tilt - 1e-5)) / 2e-5
    np.testing.assert_allclose(law.tilted_mean(tilt), slope, atol=1e-7)


def test_samples_follow_the_density(subject):
    law = subject.law([np.tile(value, (20_000, 1)) for value in subject.linear])
    drawn = np.sort(law.sample(np.random.default_rng(2)), axis=0)
    for row, mass in zip(drawn.T, subject.mass, strict=True):
        below = np.searchsorted(row, subject.support, side="right") / len(row)
        assert np.abs(below - mass.cumsum()).max() < 0.015 + 3 * subject.tolerance


def test_jets_match_finite_differences(subject):
    point = np.array([*subject.linear, np.full(ROWS, -0.4)])
    jets = [Jet(value, {i: 1.0}) for i, value in enumerate(point[:-1])]
    derivatives = subject.formulas(jets, Jet(np.float64(-0.4), {len(jets): 1.0}), subject.encoded)
    steps = 1e-4 * np.eye(len(point))[..., None]

    def at(x):
        return np.array(subject.formulas(x[:-1], x[-1], subject.encoded))

    def slope(x, i):
        return (at(x + steps[i]) - at(x - steps[i])) / 2e-4

    for k, jet in enumerate(derivatives):
        np.testing.assert_allclose(jet.value, at(point)[k], atol=1e-12)
        for i in range(len(point)):
            np.testing.assert_allclose(jet.first.get(i, 0), slope(point, i)[k], atol=1e-6)
            for j in range(i, len(point)):
                second_derivative = (slope(point + steps[j], i) - slope(point - steps[j], i)) / 2e-4
                np.testing.assert_allclose(
                    jet.second.get((i, j), 0), second_derivative[k], atol=1e-5
                )


def test_pytensor_gives_the_same_values_and_gradients(subject):
    import pytensor
    import pytensor.tensor as pt

    linear, tilt = [pt.dvector() for _ in subject.linear], pt.dscalar()
    constants = {name: pytensor.shared(value) for name, value in subject.constants.items()}
    outputs = subject.formulas(linear, tilt, pytensor.shared(subject.encoded), constants)
    gradients = pytensor.grad(sum(outputs).sum(), [*linear, tilt])
    plain_python = pytensor.compile.mode.Mode("py", None)
    function = pytensor.function([*linear, tilt], outputs + gradients, mode=plain_python)
    logp, log_mgf, *slopes, tilt_slope = function(*subject.linear, -0.4)

    jets = [Jet(value, {i: 1.0}) for i, value in enumerate(subject.linear)]
    expected = subject.formulas(jets, -0.4, subject.encoded)
    np.testing.assert_allclose([logp, log_mgf], [jet.value for jet in expected], atol=1e-10)
    np.testing.assert_allclose(slopes, [sum(expected).first[i] for i in range(len(jets))])
    assert tilt_slope == pytest.approx(subject.law(subject.linear).tilted_mean(-0.4).sum())


def test_draws_and_rows_broadcast_and_may_be_reordered(subject):
    order, tilts = [3, 0, 4], np.array(TILTS)[:, None]
    whole = subject.law(subject.linear)
    reordered = subject.law([np.tile(value[order], (len(tilts), 1)) for value in subject.linear])
    encoded = subject.family.encode(subject.seen[order], subject.constants)
    np.testing.assert_allclose(reordered.logp(encoded)[1], whole.logp(subject.encoded)[order])
    for name in ("log_mgf", "tilted_mean", "tilted_outcomes"):
        one_by_one = np.stack([getattr(whole, name)(tilt) for tilt in TILTS], axis=-2)
        np.testing.assert_allclose(
            getattr(reordered, name)(tilts), one_by_one[..., order], atol=1e-12
        )


def test_calibration_ignores_the_order_of_rows(subject):
    again = subject.family.calibrate(subject.seen[::-1])
    for new, old in zip(again.predictors, subject.predictors, strict=True):
        assert (new.name, new.centre, new.unit) == pytest.approx((old.name, old.centre, old.unit))
    np.testing.assert_equal(dict(again.constants), dict(subject.constants))


@pytest.mark.parametrize("tilt", [-24.0, 24.0])
@pytest.mark.parametrize("distance", [-60.0, 60.0])
def test_far_out_values_stay_finite(subject, distance, tilt):
    law = subject.law([p.centre + p.unit * np.full(ROWS, distance) for p in subject.predictors])
    assert np.isfinite([law.logp(subject.encoded), law.log_mgf(tilt), law.tilted_mean(tilt)]).all()


def test_a_family_can_be_sent_to_another_process(subject):
    assert pickle.loads(pickle.dumps(subject.family)) == subject.family
