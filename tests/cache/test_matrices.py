"""Dense and sparse matrices in cache entries, against SciPy."""

import numpy as np
import pytest
import scipy.sparse

from distgnn.cache.matrices import open_matrix, read_block, write_matrix
from distgnn.cache.store import Cache
from distgnn.data.sparsity import compact, dense, hstack
from distgnn.kernels.sparse import SparseMatrix


def random_matrix(rows, width, density):
    return scipy.sparse.random_array(
        (rows, width), density=density, format="csr", dtype=np.float32, rng=0
    )


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("density", [0, 0.02, 0.3])
def test_blocks_of_either_form_are_read_back(tmp_path, sparse, density):
    x = random_matrix(30, 40, density)
    blocks = [x[:7], x[7:7], x[7:20].toarray(), x[20:]]
    entry = Cache(tmp_path).get(
        "test", [], "", lambda writer: write_matrix(writer, "x", x.shape, "f4", blocks, sparse)
    )
    for rows in (range(30), range(5, 9), range(0), np.array([29, 3, 3, 0])):
        block = read_block(entry, "x", rows)
        assert scipy.sparse.issparse(block) == sparse
        assert np.array_equal(dense(block), x.toarray()[list(rows)])
    assert np.array_equal(open_matrix(entry, "x")[np.array([8, 2])], x.toarray()[[8, 2]])


def test_sparse_times_sparse_is_scipys_product():
    a, b = random_matrix(9, 30, 0.2), random_matrix(30, 40, 0.1)
    product = SparseMatrix.of(a.toarray()).times_sparse(SparseMatrix.of(b.toarray()))
    np.testing.assert_allclose(product, (a @ b).toarray(), 1e-6)


@pytest.mark.parametrize(
    ("width", "density", "sparse"), [(300, 0.1, True), (300, 0.2, False), (200, 0.01, False)]
)
def test_the_form_follows_the_density_and_not_the_source(width, density, sparse):
    x = random_matrix(20, width, density)
    for given in (x, x.toarray(), hstack([x[:, :5].toarray(), x[:, 5:]])):
        assert scipy.sparse.issparse(compact(given)) == sparse
        assert np.array_equal(dense(compact(given)), x.toarray())
