import pytest

from octaseg.core.record import format_fov
from octaseg.io.file_names import find_fov, find_laterality, find_scan_date, find_slab


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "7_Roe_Jane__1633_Angio Retina_OS_2018-12-13_09-23-04_F_1962-06-03_Enface-304x304-Superficial.png",
            ("OS", None, "superficial", "2018-12-13"),
        ),
        (
            "Roe_Deep_L__12_HD Angio Retina_OD_2021-03-04_10-15-00_M_2016-06-03_Enface-400x400-Outer Retina.png",
            ("OD", None, "outer_retina", "2021-03-04"),
        ),
        (
            "Roe_Jane_12_20150324_Female_Angio (6mmx6mm)_20180524160250_OS_20190101171914_Angiography_Deep.bmp",
            ("OS", "6x6", "deep", "2018-05-24"),
        ),
        (
            "Roe_Jane_12_19500324_Male_Angiography 3x3 mm_20180524160250_OD_20180524171914_Angiography_Retina.bmp",
            ("OD", "3x3", "retina", "2018-05-24"),
        ),
        ("P12_Angiography 3x3 mm_5-4-2016_10-0-39_OS_sn2625_FlowCube_z.png", ("OS", "3x3", None, "2016-05-04")),
        ("12_20210304_101500_OCTA_R_4.5x4.5_Choriocapillaris.tif", ("OD", "4.5x4.5", "choriocapillaris", "2021-03-04")),
        ("Roe_Jane_OS_04.03.2021_10x10_SVC.tif", ("OS", None, "superficial", "2021-03-04")),
        ("12_20210304101500_L_OCTA10x10mm_DCP.bmp", ("OS", "10x10", "deep", "2021-03-04")),
        ("P7_R_Angio 6x6.png", ("OD", "6x6", None, None)),
        ("P7_2021-03-04_right eye_6mm.png", ("OD", "6", None, "2021-03-04")),
        ("P7_3×3mm².png", (None, "3x3", None, None)),
        ("P7_L_Angio Retina.png", ("OS", None, None, None)),
    ],
)
def test_vendor_file_names_are_parsed(name, expected):
    fov = find_fov(name)
    assert (find_laterality(name), fov and format_fov(fov), find_slab(name), find_scan_date(name)) == expected


@pytest.mark.parametrize(
    "name",
    [
        *("ROSE_01.png", "Image_01L.png", "Jane R Roe.png", "Roe_J_R_1.png", "Le_Deepak.png", "IS-OS_1.png"),
        *("GOOD_304x304.png", "a_20°x20°.png", "a_16x16px.png", "a_1x1.png", "a_3x3x2.png", "AL_24.5mm.png"),
        *("OD_OS_3x3_6x6_deep_superficial.png", "a_03-04-2021.png", "a_20991231.png", "123456789.png"),
    ],
)
def test_partial_or_ambiguous_words_give_no_value(name):
    assert (find_laterality(name), find_fov(name), find_slab(name), find_scan_date(name)) == (None,) * 4


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("12_1950-03-04_OD.png", None),
        ("12_19500304_101500_OD.png", None),
        ("Roe_Jane_2016-03-04_OD.png", None),
        ("Roe_Jane_12_20160304000000_OD.png", None),
        ("12_OD_DOB 2016-03-04.png", None),
        ("12_OD_F_2016-03-04.png", None),
        ("12_20160304_Female_OD.png", None),
        ("12_20160304_20210304_OD.png", None),
        ("Roe_Jane_19500304_20210304_OD.png", "2021-03-04"),
        ("Roe_Jane_20160304_OD_20210304.png", "2021-03-04"),
        ("12_OD_2021-03-04_dob_2016-03-04.png", "2021-03-04"),
    ],
)
def test_birth_date_is_not_scan_date(name, expected):
    assert find_scan_date(name) == expected
