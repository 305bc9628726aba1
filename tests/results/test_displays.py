"""Results draw and display themselves, and show the user's names as plain text."""

import matplotlib.pyplot as plt

PAYOFF = {1: 0.3, 0: -1.0}


def test_plots_and_displays(loan_fit, loans):
    curve = loan_fit.cutoffs(loans["income"].rename("score"), higher_is_better=True, payoff=PAYOFF)
    panels = curve.plot().axes
    assert [ax.get_ylabel().split()[0] for ax in panels] == ["Payoff", "Approval", "Bad"]
    assert "score ≥" in panels[-1].get_xlabel()
    figure, axes = plt.subplots(1, 3)
    assert curve.plot(ax=axes) is figure
    assert curve.plot(ax=axes[0]) is axes[0]
    assert "<table" in curve._repr_html_()
    plt.close("all")


def test_names_stay_text(loan_fit):
    values = loan_fit.evaluate({"<i>$5_ or $^</i>": 1}, payoff=PAYOFF)
    assert "<i>" not in values._repr_html_()
    ax = values.plot()
    ax.figure.canvas.draw()
    assert "Payoff per applicant" in ax.get_xlabel()
