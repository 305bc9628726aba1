from datetime import date
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import preliz as pz
import pytest
import xarray as xr

import bayes_onesided as bo


def test_a_loaded_fit_gives_the_same_numbers(loans, loan_roles, quick_fit, tmp_path):
    table = loans.assign(
        income=loans.income.mask(loans.index % 20 == 0),
        person=loans.index // 2,
        branch=[f"é{i % 15}" for i in loans.index],
        note=[None, 3, "x", Decimal("1.5")] * 200,
        day=date(2020, 1, 1),
        band=pd.qcut(loans.tenure, 3),
        **{"a/b": pd.Timestamp("2020-01-01", tz="UTC")},
    )
    fit = quick_fit(
        table,
        **loan_roles | {"covariates": ["income", "home", "branch"]},
        outcome_formula="s(income) + home * tenure + branch",
        weights="amount",
        cluster="person",
        priors=bo.Priors(selection=pz.Gamma(2, 2), leak=pz.Normal(0, 0.1)),
    )
    fit.save(tmp_path / "fit.nc")
    loaded, new = bo.load(tmp_path / "fit.nc"), table.iloc[:3].assign(branch="new")
    assert repr(loaded) == repr(fit) and loaded.priors == fit.priors
    for name, group in fit.idata.children.items():
        xr.testing.assert_allclose(loaded.idata[name].to_dataset(), group.to_dataset())
    pd.testing.assert_frame_equal(loaded.mean(by="band").summary(), fit.mean(by="band").summary())
    pd.testing.assert_frame_equal(loaded.predict(new).summary(), fit.predict(new).summary())


def test_a_failed_save_leaves_the_old_file_whole(loan_fit, tmp_path, monkeypatch):
    def fail(self, path, **_):
        Path(path).write_bytes(b"half")
        raise OSError("The disk is full.")

    path = tmp_path / "fit.nc"
    loan_fit.save(path)
    before = path.read_bytes()
    monkeypatch.setattr(xr.DataTree, "to_netcdf", fail)
    with pytest.raises(OSError, match="disk is full"):
        loan_fit.save(path)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_other_files_are_refused(loan_fit, tmp_path):
    path = tmp_path / "fit.nc"
    loan_fit.save(path)
    whole = path.read_bytes()
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(bo.DataError, match=r"version 99.*Upgrade"):
        bo.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(bo.DataError, match="damaged"):
        bo.load(path)
    xr.Dataset({"x": 1}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(bo.DataError, match=r"not written by Fit\.save"):
        bo.load(path)


def test_a_name_in_the_file_is_never_imported(loan_fit, tmp_path):
    path = tmp_path / "fit.nc"
    loan_fit.save(path)
    tree = xr.load_datatree(path, engine="h5netcdf")
    text = tree["contents/record"].data.tobytes().replace(b'"Bernoulli"', b'"json.dump"')
    tree["contents/record"].data[:] = np.frombuffer(text, dtype=np.uint8)
    tree.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(bo.DataError, match="files hold no code"):
        bo.load(path)
