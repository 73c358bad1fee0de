"""Dense products and distances in single precision, each summed in one fixed order.

With BLAS, a row's score would depend on the rows beside it.
"""

import numpy as np

from labelweave.core.arrays import Array
from labelweave.core.parallel.compiled import kernel

PRODUCT, GAP, SQUARED_GAP = range(3)


@kernel(fastmath={"contract"})
def sum_over_features(X: Array, columns: Array, term: int) -> Array:
    """n × m, from n × d and d × m."""
    d, m = columns.shape
    sums = np.zeros((len(X), m), dtype=np.float32)
    for first in range(0, d, 4):
        # Past the last feature, a row of zeros on both sides adds nothing.
        nothing = np.zeros(m if first + 4 > d else 0, dtype=np.float32)
        a = columns[first]
        b = columns[first + 1] if first + 1 < d else nothing
        c = columns[first + 2] if first + 2 < d else nothing
        e = columns[first + 3] if first + 3 < d else nothing
        for i in range(len(X)):
            out, zero = sums[i], np.float32(0)
            xa = X[i, first]
            xb = X[i, first + 1] if first + 1 < d else zero
            xc = X[i, first + 2] if first + 2 < d else zero
            xe = X[i, first + 3] if first + 3 < d else zero
            if term == PRODUCT:
                for j in range(m):
                    out[j] += (a[j] * xa + b[j] * xb) + (c[j] * xc + e[j] * xe)
            elif term == GAP:
                for j in range(m):
                    out[j] += (abs(a[j] - xa) + abs(b[j] - xb)) + (abs(c[j] - xc) + abs(e[j] - xe))
            else:
                for j in range(m):
                    out[j] += ((a[j] - xa) ** 2 + (b[j] - xb) ** 2) + ((c[j] - xc) ** 2 + (e[j] - xe) ** 2)
    return sums
