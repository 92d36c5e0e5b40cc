"""Array type aliases. All arrays are indexed [row, column], in display orientation."""

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]
Mask = NDArray[np.bool_]
Masks = dict[str, Mask]  # keyed by target name
