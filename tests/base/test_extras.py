"""What a user is told when an optional library is missing."""

import sys

import pytest

from fastnmf._base.extras import require


def advice_for(module, python, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, module, None)
        patch.setattr(sys, "version_info", python)
        with pytest.raises(ModuleNotFoundError) as caught:
            require(module)
    assert caught.value.name == module.partition(".")[0]
    return str(caught.value)


@pytest.mark.parametrize("module", ["anndata", "anndata.experimental", "h5py"])
def test_hdf5_on_python_3_15_needs_3_14_or_a_library(module, monkeypatch):
    advice = advice_for(module, (3, 15, 0), monkeypatch)
    assert 'pip install "fastnmf[anndata]"' in advice
    assert "needs Python 3.14, or an HDF5 library" in advice


@pytest.mark.parametrize(
    ("module", "python", "extra"),
    [("h5py", (3, 14, 8), "anndata"), ("matplotlib", (3, 15, 0), "plot")],
)
def test_a_library_with_a_build_needs_only_its_extra(module, python, extra, monkeypatch):
    advice = advice_for(module, python, monkeypatch)
    assert advice == f'this needs {module}: pip install "fastnmf[{extra}]"'


def test_a_broken_library_is_not_called_missing(tmp_path, monkeypatch):
    (tmp_path / "zarr.py").write_text("import a_lost_dependency")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "zarr", raising=False)
    with pytest.raises(ModuleNotFoundError, match="a_lost_dependency"):
        require("zarr")
