"""The error in a new score's gain under rejectkit's methods, beside ours, on the same real books.

It needs `pip install rejectkit` and `BO_DATA`. Our errors are those of the `books` study, whose
runs are made here if they are not there yet.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from case_studies.studies import harness
from case_studies.studies.books import TABLES, Book, books

KINDS = ("rule", "zones", "underwriter")


@dataclass(frozen=True)
class Peers:
    """Each method guesses the rejects' outcomes from the same columns that we are given."""

    book: Book

    def __call__(self, rng: np.random.Generator) -> dict[str, Any]:
        import rejectkit

        data, roles, _ = self.book.draw(rng)
        x, approved = data[roles["covariates"] + roles["shadow"]], data["approved"]
        known = x[approved], 1 - data["y"][approved], x[~approved]
        guesses = {
            "Heckman": rejectkit.HeckmanClassifier().fit(*known).predict_proba(known[2])[:, 1]
        }
        for name, method in {
            "fuzzy augmentation": rejectkit.FuzzyAugmentation(),
            "parcelling": rejectkit.Parcelling(),
            "parcelling, 1.5 times": rejectkit.Parcelling(uplift=1.5),
        }.items():
            # After the approved come the rejects labelled bad, weighted by that chance.
            guesses[name] = method.fit_resample(*known)[2][approved.sum() : len(data)]
        errors = {}
        for name, bad in guesses.items():
            filled = data.copy()
            filled.loc[~approved, "y"] = 1 - bad
            gain = (filled["policy"] * 1.0 - approved) * self.book.worth(filled)
            errors[name] = gain.mean() - self.book.truth[0]
        return errors


def main(arguments: list[str] | None = None) -> pd.DataFrame:
    with harness.study("peers", __doc__, arguments) as study:
        ours, rows = harness.Study("books", study.chosen, study.executor), {}
        for name in (f"{kind}, {table}" for kind in KINDS for table in TABLES):
            if study.wants(name):
                errors = study.run(name, Peers(books()[name]), 200)
                errors["ours"] = ours.run(name, books()[name], 200)["gain error"]
                rows[name] = np.sqrt((errors**2).mean())
        table = pd.DataFrame.from_dict(rows, orient="index")
        table.loc["mean"] = table.mean()
        return study.publish(table.round(4))


if __name__ == "__main__":
    main()
