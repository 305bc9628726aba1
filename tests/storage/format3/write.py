"""How the files beside this one were made. Only commit b528d9c may run `main`.

Each fit comes with what that commit said of it, so later releases can be held to the same.
"""

import json
import warnings
from pathlib import Path

import pandas as pd

import bayes_onesided as bo
from tests.storage.format2.write import answers, fitted, loans, with_exceptions

HERE = Path(__file__).parent


def models():
    yield "zones", *loans("zones", 800, test_chance=0.15)
    table, roles = loans("zones", 1000, cutoffs=(560, 600), test_chance=0.15, horizon=12)
    yield "running", table, roles
    table, roles = loans("underwriter", shadow=True)
    yield "learned", with_exceptions(), roles | {"boost": True}
    yield "nuts", table, roles
    yield "added", table, roles
    trial = bo.datasets.simulate_trial(300, random_seed=0)
    yield "groups", trial.data, trial.roles


def main():
    warnings.simplefilter("ignore")
    record = {}
    for name, table, options in models():
        fit = fitted(name, bo.OneSidedModel(table, **options))
        fit.save(HERE / f"{name}.nc")
        rows = json.loads(table.head(6).reset_index(drop=True).to_json(date_format="iso"))
        summaries = answers(fit, pd.DataFrame(rows))
        record[name] = {
            "posterior": {k: v.mean().item() for k, v in fit.idata["posterior"].items()},
            "priors": repr(fit.priors),
            "applicants": len(table),
            "rows": rows,
            "answers": {k: t.select_dtypes("number").to_dict() for k, t in summaries.items()},
        }
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in record.items())
    (HERE / "said.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
