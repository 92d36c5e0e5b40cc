import subprocess
import sys

SCRIPT = """
import sys
class BlockingFinder:  # scipy.stats fails on a None in sys.modules
    def find_spec(name, *_):
        if name in ("ignite", "itk", "monai", "onnx", "pandas", "skimage", "statsmodels", "torch"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, BlockingFinder)
from octaseg.cli import main
assert main("simulate --output_dir cohort --eyes 3 --visits 2 --repeats 2 --size 160 --fov_mm 2".split()) == 0
assert main("average --manifest cohort/manifest.csv --output_dir averaged".split()) == 0
assert main("analyze --manifest averaged/scans.csv --output_dir study".split()) == 0
assert main("change study".split()) == 0
assert "matplotlib" not in sys.modules
assert main("stats study --group visit --measurements vessel_area_density --otsu".split()) == 0
"""


def test_commands_need_no_library_of_the_train_extra(tmp_path):
    process = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
