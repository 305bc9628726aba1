"""A saved fit comes back whole, and a damaged file is refused."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import preliz as pz
import pyarrow as pa
import pytest
import xarray as xr

import bayes_onesided as bo
from bayes_onesided.storage import frames, values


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


def test_a_full_disk_leaves_the_old_file_whole(loan_fit, tmp_path):
    resource = pytest.importorskip("resource")
    path = tmp_path / "fit.nc"
    loan_fit.save(path)
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*fit\.nc"):
            loan_fit.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


def test_saving_over_an_open_private_file(
    loans, loan_roles, loan_fit, quick_fit, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    loan_fit.save("~/fit.nc")
    (tmp_path / "fit.nc").chmod(0o600)
    (tmp_path / "link.nc").symlink_to("fit.nc")
    with xr.open_datatree(tmp_path / "fit.nc", engine="h5netcdf"):
        quick_fit(loans.head(250), 20, **loan_roles).save("~/link.nc")
        assert "250 applicants" in repr(bo.load("~/fit.nc"))
    assert (tmp_path / "fit.nc").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("part", ["draws/selection", "draws/coef", "contents/table"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_damaged_file_is_refused(version, part, loan_fit, tmp_path):
    path = tmp_path / "fit.nc"
    if version == 1:
        path.write_bytes((Path(__file__).parent / "format1/bernoulli.nc").read_bytes())
    else:
        loan_fit.save(path)
    with h5py.File(path) as file:
        start = file[part].id.get_offset()
    with path.open("r+b") as file:
        file.seek(start + 4)
        file.write(bytes(64))
    with pytest.raises(bo.DataError, match="damaged"):
        bo.load(path)


def test_every_kind_of_column_and_name_comes_back():
    def objects(*cells):
        return pd.Series(list(cells), dtype=object)

    words = pa.array(["n", "s", None]).dictionary_encode()
    frame = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([0, 1, 0]),
            "dictionary": pd.arrays.ArrowExtensionArray(words),
            "lists": pd.arrays.ArrowExtensionArray(pa.array([[1], [], None])),
            "half": np.float16([0, 1, 0.5]),
            "complex": [1j, 2, 3],
            "nullable": pd.array([1, None, 3]),
            "months": pd.period_range("2020-01", periods=3, freq="M"),
            "bands": pd.cut([1, 5, 9], 2),
            "days": pd.Categorical(pd.to_datetime(["2020-01-01"] * 3, utc=True)),
            "mixed levels": pd.Categorical([1, "a", None]),
            "huge": objects(10**30, 1, None),
            "decimals": objects(Decimal("1.10"), Decimal("Infinity"), 2.5),
            "containers": objects({1: [2]}, (1, 2), {"$type"}),
            "broken text": objects("\ud800", "a\0", None),
            pd.Timestamp("2020-01-01"): objects(b"\xff", date(2020, 1, 1), pd.NA),
            ("a", 1): objects("x", "y", None),
            7: [True, False, True],
        }
    ).set_axis(pd.MultiIndex.from_tuples([(1, "a"), (1, "a"), (2, "b")], names=[None, 3]))
    content, layout = frames.to_bytes(frame)
    pd.testing.assert_frame_equal(
        frames.from_bytes(content, values.loads(values.dumps(layout))), frame
    )


def test_odd_names_and_labels_survive(loans, quick_fit, tmp_path):
    day = pd.Timestamp("2020-01-01")
    table = loans.rename(columns={"income": day, "tenure": ("a", 1)})
    table["home"] = table.home.replace({"own": "o\0wn"})
    table["repaid"] = table.repaid.map({0: Decimal("0.5"), 1: Decimal("1.5")})
    roles = {"covariates": [day, "home"], "shadow": [("a", 1)], "event": Decimal("1.5")}
    fit = quick_fit(table, 20, outcome="repaid", special={day: [-1]}, **roles)
    fit.save(tmp_path / "fit.nc")
    assert repr(bo.load(tmp_path / "fit.nc")) == repr(fit)


@dataclass(frozen=True)
class Linked(bo.families.Bernoulli):
    link: Callable = abs


def test_a_family_with_code_in_its_settings_is_passed_back(loans, loan_roles, quick_fit, tmp_path):
    fit = quick_fit(loans, 20, **loan_roles, family=Linked(round))
    fit.save(tmp_path / "fit.nc")
    assert repr(bo.load(tmp_path / "fit.nc", families=[Linked(round)])) == repr(fit)
    with pytest.raises(bo.DataError, match="same instance"):
        bo.load(tmp_path / "fit.nc", families=[Linked])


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
