"""Makes `benchmarks/phantoms.py` importable, because the tests and the benchmark share those shapes."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
