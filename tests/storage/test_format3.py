"""Files that the third release wrote must open whole, and mean what they meant to it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_onesided as bo
from tests.storage.format2.write import answers
from tests.storage.test_format2 import LOG_SDS_DIFFER, MEANS_DIFFER

pytestmark = pytest.mark.filterwarnings("ignore::bayes_onesided.ReliabilityWarning")

FILES = Path(__file__).parent / "format3"
RECORD = json.loads((FILES / "said.json").read_text())


@pytest.mark.parametrize("name", RECORD)
def test_a_fit_has_its_draws_and_gives_its_answers(name, tmp_path):
    record = RECORD[name]
    bo.load(FILES / f"{name}.nc").save(tmp_path / "again.nc")
    for fit in (bo.load(FILES / f"{name}.nc"), bo.load(tmp_path / "again.nc")):
        means = {key: draws.mean().item() for key, draws in fit.idata["posterior"].items()}
        assert means.keys() == record["posterior"].keys()
        for key, then in record["posterior"].items():
            # The hazards of running.nc are worked out again on loading. When it was written,
            # rounding chose the band of risk of two loans that lie exactly on an edge.
            assert means[key] == pytest.approx(
                then, rel=1e-3 if "hazard" in key else 1e-4, abs=1e-6
            )
        assert repr(fit.priors).startswith(record["priors"].removesuffix(")"))
        assert fit.idata["observed_data"].sizes["applicant"] == record["applicants"]
        for question, now in answers(fit, pd.DataFrame(record["rows"])).items():
            then = pd.DataFrame(record["answers"][question])
            now = now.loc[then.index, then.columns]
            if question == "selection":
                np.testing.assert_allclose(
                    now, then, rtol=1e-3 if name == "running" else 1e-4, atol=1e-6
                )
            # Rare events and extrapolation have been corrected since, and their noise is drawn
            # anew. So the answers agree only as two runs would.
            assert ((now["mean"] - then["mean"]).abs() <= MEANS_DIFFER * then["sd"]).all(), question
            assert (np.log(now["sd"] / then["sd"]).abs() <= LOG_SDS_DIFFER).all(), question
