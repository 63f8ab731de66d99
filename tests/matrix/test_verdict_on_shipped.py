import mlpin
from mlpin.matrix.matrix import Context, Matrix
from mlpin.matrix.verdict import findings
from targets import SHIPPED, target


def test_a_triton_that_cannot_be_imported_is_a_warning_and_a_lock_still_mends_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matrix = Matrix(SHIPPED, target("none", python="3.10"), Context(seen={"triton": "2.0.0"}))
    struck = [c for c in matrix.broken({"triton": "2.0.0"}, closed=True) if "setuptools" in c.masks]
    assert [finding.severity for finding in findings(matrix, struck, {"triton": "2.0.0"})] == ["warning"]
    assert (
        "setuptools"
        in mlpin.lock(
            "torch==2.0.1", plan=True, target=mlpin.TargetOptions(python_version="3.10", platform="linux")
        ).packages
    )
