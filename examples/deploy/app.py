"""A MONAI Deploy application: one en-face DICOM in; masks, measurements and a report out.

python app.py --input SCAN.dcm --output DIRECTORY --model UNZIPPED_BUNDLE
"""

import sys
from pathlib import Path

from monai.deploy.conditions import CountCondition
from monai.deploy.core import Application, Image, IOType, Operator
from monai.deploy.operators.monai_bundle_inference_operator import IOMapping, MonaiBundleInferenceOperator

from octaseg.core.errors import UserError, get_user_error_message
from octaseg.core.orientation import orient_array
from octaseg.core.record import Record
from octaseg.core.targets import get_custom_targets
from octaseg.inference.description import build_model_description
from octaseg.io.bundle_files import compute_weights_digest, read_config
from octaseg.io.discovery import find_scans
from octaseg.io.formats import read_raster
from octaseg.io.reader import read_scan
from octaseg.results import ResultFolder
from octaseg.transforms.masks import ToMasks, split_label_map


class EnFaceReaderOperator(Operator):
    """Replaces Deploy's series-to-volume operator, which gives a single slice no geometry."""

    def __init__(self, *args, record, **kwargs):
        self.record = record
        super().__init__(*args, **kwargs)

    def setup(self, spec):
        spec.output("image")

    def compute(self, op_input, op_output, context):
        raster, spacing_mm = read_raster(self.record.image), read_scan(self.record).spacing_mm
        values = orient_array(raster.values, raster.orientation)  # masks are measured in the standard fundus view
        op_output.emit(Image(values.T.astype("float32"), {"spacing": spacing_mm[::-1]} if spacing_mm else {}), "image")


class MeasurementOperator(Operator):
    """Writes what `octaseg analyze` writes."""

    def __init__(self, *args, record, results, **kwargs):
        self.record, self.results = record, results
        super().__init__(*args, **kwargs)

    def setup(self, spec):
        spec.input("pred")

    def compute(self, op_input, op_output, context):
        label_map = op_input.receive("pred").asnumpy()[0]
        self.results.add(self.record, read_scan(self.record), split_label_map(label_map))


class OctaApp(Application):
    def compose(self):
        context = Application.init_app_context(self.argv)
        context.models = None  # its loader knows only TorchScript files; the operator reads a bundle's directory itself
        bundle, record = Path(context.model_path).resolve(), find_single_scan(Path(context.input_path))
        read_scan(record)  # so that an invalid file is rejected before anything is written
        self.results = open_results(Path(context.output_path), record, bundle)
        reader = EnFaceReaderOperator(self, CountCondition(self, 1), record=record, name="read")
        segmenter = MonaiBundleInferenceOperator(
            self,
            input_mapping=[IOMapping("image", Image, IOType.IN_MEMORY)],
            output_mapping=[IOMapping("pred", Image, IOType.IN_MEMORY)],
            app_context=context,
            bundle_path=bundle,
            name="segment",
        )
        self.add_flow(reader, segmenter, {("image", "image")})
        self.add_flow(
            segmenter,
            MeasurementOperator(self, record=record, results=self.results, name="measure"),
            {("pred", "pred")},
        )


def find_single_scan(path):
    records = find_scans(path)[0] if path.is_dir() else [Record(image=path, name=path.name, output_stem=path.stem)]
    if len(records) != 1:
        raise UserError(f"{path} holds {len(records)} scans; give one, or use octaseg analyze")
    return records[0]


def open_results(output_directory, record, bundle):
    if not (bundle / "configs/metadata.json").is_file():
        raise UserError("--model must name the unzipped directory of a bundle from octaseg pack")
    metadata, config = read_config(bundle, "metadata"), read_config(bundle, "inference")
    if custom_targets := get_custom_targets(config["targets"]):
        raise UserError(f"Deploy returns one label map, which cannot hold the overlapping target {custom_targets[0]}")
    if config["fov_mm"]:
        raise UserError("this application takes the field size from the DICOM; pack the bundle without --fov_mm")
    run = build_model_description(config, metadata, compute_weights_digest(bundle))
    return ResultFolder(output_directory, [record], targets=ToMasks(targets=config["targets"]).outputs, run=run)


def main():
    try:
        app = OctaApp()
        app.run()
        summary = app.results.finish()
    except Exception as error:
        if (message := get_user_error_message(error)) is None:
            raise
        sys.exit(f"error: {message}")
    print(summary.text)
    sys.exit(1 if summary.failed else 0)


if __name__ == "__main__":
    main()
