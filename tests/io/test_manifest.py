import csv
import datetime
import pickle
from dataclasses import replace

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octaseg.core.errors import UserError
from octaseg.core.record import WidthOnly, parse_fov
from octaseg.io import manifest
from octaseg.io.manifest import attach_custom_labels, read_manifests

CSV_TEXT = "image,patient_id,fov_mm,laterality,axial_length_mm,note\na/1.png,007,3,OD,23.5,é\nb/2.png,010,4.5,OS,,\n"


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8"):
        (tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return read_manifests(tmp_path / "m.csv")

    return write_and_read


def test_every_column_is_parsed(read_text, tmp_path):
    (record,) = read_text(
        "image,patient_id,eye_id,visit,slab,split,scanner,fov_mm,laterality,fovea_x,fovea_y,faz_label,label_mask,Age\n"
        "a.png,007,e,1,svp,Validation,acme,15x9,left,10.5,20,f.png,m.png,061\n"
    )
    assert (record.image, record.name, record.patient_id, record.eye_id) == (tmp_path / "a.png", "a.png", "007", "e")
    assert (record.visit, record.slab, record.split, record.scanner) == ("1", "svp", "val", "acme")
    assert (record.fov_mm, record.laterality, record.fovea, record.extra) == ((9, 15), "OS", (20, 10.5), {"Age": "061"})
    assert (record.labels, record.label_mask) == ({"faz": tmp_path / "f.png"}, tmp_path / "m.png")


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV_TEXT.replace("\n", "\r\n"),
        CSV_TEXT.replace("\n", "\r"),
        CSV_TEXT.replace(",", ";").replace(".5", ",5"),
        "sep=;\n" + CSV_TEXT.replace(",", ";"),
        CSV_TEXT.replace(",", "\t"),
        CSV_TEXT.replace("image,patient_id,fov_mm", "IMAGE,Patient ID,FOV (mm)"),
        CSV_TEXT.replace(",", " , "),
        CSV_TEXT.replace("\n", "\n\n,,,,,\n"),
        "Image, and its eye\n\n" + CSV_TEXT,
        CSV_TEXT.replace(",3,", ",3x3,").replace("4.5", "4.5 mm").replace("23.5", "23.5mm"),
        CSV_TEXT.replace("OD", "right").replace("OS,,", "l,NA,"),
        CSV_TEXT.replace("OS,,", "os"),
        CSV_TEXT.replace(",3,", ",3E+00,").replace("23.5", "2.35e1"),
    ],
)
def test_spreadsheet_variants_give_identical_records(text, read_text):
    assert read_text(text) == read_text(CSV_TEXT)


def test_backslash_is_path_separator(read_text):
    assert [record.image for record in read_text(CSV_TEXT.replace("/", "\\"))] == [
        record.image for record in read_text(CSV_TEXT)
    ]


def test_single_column_may_contain_commas(read_text):
    assert [record.name for record in read_text('image\na,b.png\n"c,d.png"\n')] == ["a,b.png", "c,d.png"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("photo,eye\na.png,OD", "no `image` column"),
        ("image\n", "lists no scans"),
        ("image,fov_mm\na.png,3000", "line 2: fov_mm is '3000'"),
        ("image,fov_mm,note\na.png,2,4,", "line 2 has more cells"),
        ("image,laterality\n\na.png,both", "line 3: laterality is 'both'"),
        ("image,split\na.png,fold1", "split is 'fold1'"),
        ("image,axial_length_mm\na.png,2.4", "axial_length_mm is '2.4'"),
        ("image,fovea_x\na.png,3", "both fovea_x and fovea_y"),
        ("image,eye_id\n,e1", "image cell is empty"),
        ("image,Eye ID,eye_id\na.png,1,2", "two columns mean eye_id"),
        ("image,Eye\na.png,1\nb.png,2", "'Eye' is ambiguous: if it means laterality or eye_id"),
        ("image,Eye\na.png,R\nb.png,L\nc.png,both", "line 4: column 'Eye': laterality is 'both'"),
        ("image,ID\na.png,1", "'ID' is ambiguous"),
        ("image,FOV (deg)\na.png,10", r"'FOV \(deg\)' is ambiguous"),
        ("image,AL_OD\na.png,24", "'AL_OD' is ambiguous"),
        ("image,pateint_id\na.png,P1", "'pateint_id' is ambiguous"),
        ("image,include\na.png,no", "'include' is ambiguous"),
        ("image,patient,subject\na.png,1,2", "two columns mean patient_id: 'patient' and 'subject'"),
        ("image,laterality,Eye\na.png,OD,left", "two columns mean laterality"),
        ("image,fov_mm,FOV\na.png,3,6", "two columns mean fov_mm"),
        ("image,patient_id,patient\na.png,1,1\nb.png,,2", "two columns mean patient_id"),
        ("image,AL\na.png,2.4", "line 2: column 'AL': axial_length_mm is '2.4'"),
        ("image,exclude\na.png,maybe", "exclude is 'maybe'"),
        ("image,age,age\na.png,1,2", "appears twice"),
        ('image,note\na.png,"open\nb.png,x', "check its quotes"),
        ("image,study_id\nRoe.png,\nDoe.png,S2", "line 2 has no study_id"),
    ],
)
def test_invalid_manifest_is_rejected_with_cause(text, cause, read_text):
    with pytest.raises(UserError, match=cause) as exception_info:
        read_text(text)
    assert "\n" not in str(exception_info.value) and "Roe" not in str(exception_info.value)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_unsupported_encoding_is_reported(encoding, read_text):
    with pytest.raises(UserError, match=r"\.xlsx.*CSV UTF-8"):
        read_text(CSV_TEXT, encoding)


def test_row_count_is_limited(read_text, monkeypatch):
    monkeypatch.setattr(manifest, "MAX_ROW_COUNT", 1)
    with pytest.raises(UserError, match="more than 1 rows"):
        read_text(CSV_TEXT)


def test_study_id_replaces_file_name(read_text):
    records = read_text("image,study_id\nRoe.png,S1\nRoe2.png,S1\nRoe3.png,S1 (2)\nRoe4.png,../s1")
    assert [record.name for record in records] == ["S1", "S1 (3)", "S1 (2)", "../s1"]
    assert len({record.output_stem.lower() for record in records}) == 4
    assert not any(substring in record.output_stem for record in records for substring in ("Roe", "/"))
    assert read_text("image,study_id\nother.png,S1")[0].output_stem == records[0].output_stem


def test_duplicate_names_across_manifests_get_distinct_stems(tmp_path):
    for name in "a.csv", "b.csv":
        (tmp_path / name).write_text("image\n1.png\n")
    first, second = read_manifests([tmp_path / "a.csv", str(tmp_path / "b.csv")])
    assert first.output_stem != second.output_stem and first.manifest != second.manifest


CELLS = st.text("aAé眼07 ,;\"'#@$=.-/\n\t", min_size=1, max_size=8).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    rows=st.lists(st.tuples(CELLS, CELLS, CELLS, st.sampled_from([2.4, 3, 12])), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig"]),
)
def test_cells_round_trip_and_stems_are_unique_and_contained(rows, separator, quoting, encoding, tmp_path_factory):
    directory = tmp_path_factory.mktemp("manifest")
    with (directory / "m.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows(
            [("Image", "patient_id", "x", "fov_mm"), *rows]
        )
    records = read_manifests(directory / "m.csv")
    assert [(record.name, record.patient_id, record.extra["x"], record.fov_mm[1]) for record in records] == rows
    assert len({record.output_stem.casefold() for record in records}) == len(rows)
    assert all((directory / record.output_stem).resolve().is_relative_to(directory.resolve()) for record in records)


@pytest.mark.parametrize(
    "value", [3, 3.0, "3", " 3 mm", "3x3", "3 × 3 MM", "3,0", (3, 3), "3×3mm²", "3 mm x 3 mm", "3x3 mm2"]
)
def test_parse_fov_accepts_common_notations(value):
    assert parse_fov(value) == (3, 3)


@pytest.mark.parametrize("value", [3000, 0, -3, "304x304", "3 cm", "3x3x2", "9 mm²", True, float("nan")])
def test_parse_fov_rejects_implausible_values(value):
    with pytest.raises(UserError, match="millimetres"):
        parse_fov(value)


def test_width_only_survives_pickling(read_text):
    record = pickle.loads(pickle.dumps(replace(read_text(CSV_TEXT)[0], name="x")))
    assert isinstance(parse_fov(record.fov_mm), WidthOnly)


def test_attach_custom_labels_moves_only_requested_targets(read_text, tmp_path):
    records = read_text(
        "image,Artery Label,vein_label,diagnosis_label,faz_label\na.png,labels\\a.png,NA,DR,f.png\nb.png,,v.png,,\n"
    )
    first, second = attach_custom_labels(records, ["faz", "artery", "vein"])
    assert first.labels == {"faz": tmp_path / "f.png", "artery": tmp_path / "labels/a.png"}
    assert (first.extra, second.labels) == ({"diagnosis_label": "DR"}, {"vein": tmp_path / "v.png"})
    assert list(records[0].labels) == ["faz"]


@pytest.mark.parametrize(
    "header",
    [
        "image,patient,fov,Eye,axial_length,note",
        "File name,Subject ID,Field of view (mm),Side,AL (mm),note",
        "path,Participant,Scan size,OD/OS,Axial Length,note",
    ],
)
def test_synonyms_give_identical_records(header, read_text):
    assert read_text(header + CSV_TEXT[CSV_TEXT.index("\n") :]) == read_text(CSV_TEXT)


def test_synonym_supplies_empty_column_and_is_copied_beside_complete_one(read_text):
    (record,) = read_text("image,axial_length_mm,AL,patient_id,Patient,laterality,Eye,ID\na.png,,24,P1,Roe,OD,1,7\n")
    assert (record.axial_length_mm, record.patient_id) == (24, "P1")
    assert record.extra == {"Patient": "Roe", "Eye": "1", "ID": "7"}


def test_exclude_column_is_parsed(read_text):
    cells = ["yes", "TRUE", "1", "x", "no", "FALSE", "0", "", "NA"]
    records = read_text("image,Exclude\n" + "".join(f"a.png,{cell}\n" for cell in cells))
    assert [record.exclude for record in records] == [True] * 4 + [False] * 5
    assert not records[0].extra


@pytest.fixture
def workbook():
    workbook = openpyxl.Workbook()
    workbook.active.append(["Study notes"])
    sheet = workbook.create_sheet("Scans")
    for row in (
        ["OCTA cohort"],
        [],
        [None, "Image", "Patient", "FOV", "Eye", "AL (mm)", "visit", "exclude", "age"],
        [None, "a/1.png", "007", "3×3mm²", "OD", 23.5, datetime.datetime(2021, 3, 4), True, 61],
        [None, "b/2.png", None, 4.5, "left", "#N/A", 2, False, 0.1 + 0.2],
    ):
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    return workbook


def test_workbook_gives_same_records_as_csv(workbook, read_text, tmp_path):
    workbook.save(tmp_path / "m.xlsx")
    expected = read_text(
        "image,patient_id,fov_mm,laterality,axial_length_mm,visit,exclude,age\n"
        "a/1.png,007,3x3,OD,23.5,2021-03-04,yes,61\nb/2.png,007,4.5,OS,,2,no,0.3\n"
    )
    records = read_manifests(tmp_path / "m.xlsx")
    assert [replace(record, manifest=expected[0].manifest) for record in records] == expected


def test_invalid_workbook_is_rejected_with_cause(workbook, tmp_path):
    path = tmp_path / "m.xlsx"
    copy = workbook.copy_worksheet(workbook["Scans"])
    workbook.save(path)
    with pytest.raises(UserError, match="'Scans', 'Scans Copy' each have"):
        read_manifests(path)
    copy.sheet_state, workbook["Scans"]["D5"] = "hidden", "#REF!"
    workbook.save(path)
    with pytest.raises(UserError, match="line 5: column 'FOV': fov_mm is '#REF!'"):
        read_manifests(path)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="cannot read the workbook"):
        read_manifests(path)
