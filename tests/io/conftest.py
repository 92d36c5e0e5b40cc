import cv2
import numpy as np
import pytest


@pytest.fixture(scope="session")
def make_angiogram():
    """A factory of asymmetric 8-bit images with speckle and bright vessels."""

    def make_image(shape=(64, 80), seed=0, maximum=241):
        rng = np.random.default_rng(seed)
        image = rng.gamma(2, 30, shape).astype(np.float32)
        for _ in range(8):
            vertices = (rng.random((4, 2)) * shape[::-1]).astype(np.int32)
            cv2.polylines(image, [vertices], False, 240, int(rng.integers(1, 3)))
        image = cv2.GaussianBlur(image, (0, 0), 0.9)
        return np.rint(image / image.max() * maximum).astype(np.uint8)

    return make_image


@pytest.fixture
def write_dicom():
    def write_dataset(path, values, **tags):
        import pydicom

        dataset = pydicom.Dataset()
        dataset.file_meta = pydicom.dataset.FileMetaDataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID = "1.2.840.10008.5.1.4.1.1.77.1.5.7", "1.2.3"
        dataset.PatientName = "Roe^Jane"
        dataset.set_pixel_data(values, "RGB" if values.ndim == 3 else "MONOCHROME2", values.itemsize * 8)
        dataset.file_meta.TransferSyntaxUID = tags.pop("syntax", pydicom.uid.ExplicitVRLittleEndian)
        dataset.update(tags)
        dataset.save_as(path, enforce_file_format=True)
        return path

    return write_dataset
