import numpy as np
import pytest

from gpevidence import NumericalError
from gpevidence.numerics import linalg


@pytest.mark.parametrize("rows", [64, 75])
def test_a_large_matrix_is_factorised_by_panels(rows, monkeypatch):
    monkeypatch.setattr(linalg, "_MOST_ROWS_AT_ONCE", 20)
    monkeypatch.setattr(linalg, "_PANEL", 16)
    K = np.cov(np.random.default_rng(0).normal(size=(rows, 200)))
    L = linalg.cholesky(np.asfortranarray(np.where(np.tri(rows), K, np.nan)))
    np.testing.assert_allclose(np.tril(L), np.linalg.cholesky(K), atol=1e-12)
    inverse = linalg.invert_factorised(L)
    np.testing.assert_allclose(np.tril(inverse), np.tril(np.linalg.inv(K)), atol=1e-10)
    with pytest.raises(NumericalError):
        linalg.cholesky(np.asfortranarray(K - 0.9 * np.eye(rows)))
