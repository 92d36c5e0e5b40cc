def read_methods(study):
    return (study.output_directory / "methods.md").read_text(encoding="utf-8")


def test_methods_state_scanner_slab_and_field_size_without_internals(study):
    for row, eye_id in zip(study.rows, "LR", strict=True):
        row |= {"scanner": "Cirrus 5000", "slab": "superficial", "patient_id": "P1", "eye_id": eye_id, "fov_mm": 3}
    study.analyze()
    assert (
        "2 en-face scans of 2 eyes of 1 participant: "
        "3 × 3 mm scans of the superficial slab acquired with Cirrus 5000 (n = 2)."
    ) in read_methods(study)
    assert not any(internal in read_methods(study) for internal in ("level", "numpy", "run.json", "_"))


def test_methods_mark_what_the_manifest_lacks_and_count_corrections(study):
    study.rows[1] |= {"fov_mm": "", "exclude": "yes"}
    study.analyze()
    study.correct_faz()
    study.measure()
    for expected in ("[field size] scans of the [slab name] slab acquired with [scanner]", "FAZ mask in 1 scan."):
        assert expected in read_methods(study)
    assert "1 had been excluded" in read_methods(study)


def test_methods_count_averaged_scans(study):
    study.rows[0]["averaged_scan_count"], study.rows[1]["averaged_scan_count"] = 3, 1
    study.analyze()
    assert "ungradable parts, gave 1 of these scans" in read_methods(study)
