"""What masked grading and a study_id hide."""

import base64
import io
import json
import zlib
from urllib.parse import unquote

import numpy as np
import pytest
from PIL import Image, ImageDraw

from octaseg.io.reader import read_scan


def decode_image(response):
    return np.asarray(Image.open(io.BytesIO(response.content)))


def test_masked_responses_have_no_name_group_measurement_or_other_decision(study, start_server, connect):
    study.add_scan("empty.png")
    (study.directory / "empty.png").write_bytes(b"")
    other = connect(start_server(), "Other")
    for index in range(3):
        other.decide(index, "rejected", "a telling reason")
    client = connect(start_server(is_masked=True))
    (study.directory / "a.png").unlink()
    responses = [client.get("study"), client.get("changes", revision=0)]
    responses += [client.decide(index, "accepted") for index in range(3)]
    responses += [dict(client.get_image(index).headers) for index in range(3)]
    study.get_mask_path(2, "faz").write_bytes(b"invalid")
    responses += [client.open_scan(index) for index in range(3)]
    text = json.dumps(responses) + client.http.get("/").text.partition("importmap")[0]
    secrets = [
        ".png",
        "masks/",
        '"control"',
        "diabetic",
        "patient_",
        '"Other"',
        "telling",
        'rejected"',
        "0.1024",
        "density",
    ]
    secrets += [path.stem for path in study.output_directory.glob("report_files/*")]
    assert [secret for secret in secrets if secret in text] == []
    assert len(client.scans) == 3
    for path in ("summary", "results.csv", "audit_trail.csv", "labels.zip"):
        assert client.http.get(f"/api/{path}").status_code == 403
    assert client.http.post("/api/show_scan_images", json={}).status_code == 403
    client.decide(
        next(i for i in range(3) if not client.details[i]["scan"]["failure"]),
        "accepted",
        kind="adjudication",
        expected_status=422,
    )


def test_masked_order_is_shuffled_for_each_grader_and_stable(study, start_server, connect):
    for index in range(9):
        study.add_scan(f"{index}.png")
    servers = start_server(is_masked=True), start_server(is_masked=True)
    first, repeated, second = (
        [scan["id"] for scan in connect(servers[i], name).scans] for i, name in ((0, "A"), (1, "A"), (0, "B"))
    )
    row_order = servers[0].views.workspace.scan_ids
    assert row_order != first == repeated != second
    assert sorted(first) == sorted(second) == sorted(row_order)


def test_scan_is_served_at_full_resolution(study, start_server, connect):
    Image.fromarray(np.random.default_rng(0).integers(1, 256, (800, 800), dtype=np.uint8)).save(
        study.directory / "a.png"
    )
    client = connect(start_server())
    assert np.array_equal(decode_image(client.get_image(0)), np.rint(read_scan(study.directory / "a.png").pixels * 255))
    assert client.open_scan(0)["overlay"]["width"] == 800


@pytest.mark.parametrize("is_masked", [False, True])
def test_scan_with_a_study_id_is_shown_only_on_request(study, start_server, connect, is_masked):
    for index, row in enumerate(study.rows):
        row["study_id"] = f"S{index}"
    response = connect(start_server(is_masked=is_masked)).get_image(0)
    assert "burnt-in name" in unquote(response.headers["X-Notice"])
    assert decode_image(response)[26:38, 26:38].std() < 10  # the scan has noise in its FAZ
    assert (
        decode_image(connect(start_server(is_masked=is_masked, show_scan_images=True)).get_image(0))[26:38, 26:38].std()
        > 50
    )


def test_detected_text_is_blocked_out_in_masked_grading(study, start_server, connect):
    image = Image.fromarray(np.random.default_rng(0).integers(1, 200, (200, 200), dtype=np.uint8)).convert("RGB")
    draw = ImageDraw.Draw(image)
    draw.text((40, 60), "DOE JANE", fill=(0, 255, 0), font_size=18)
    left, top, right, bottom = draw.textbbox((40, 60), "DOE JANE", font_size=18)
    image.save(study.directory / "a.png")
    study.rows = study.rows[:1]
    client = connect(start_server(is_masked=True))
    assert (decode_image(client.get_image(0))[top:bottom, left:right] == 0).mean() > 0.9
    packed = base64.b64decode(client.open_scan(0)["overlay"]["layers"]["excluded"])
    excluded = np.unpackbits(np.frombuffer(zlib.decompress(packed), np.uint8)).reshape(200, 200)
    assert excluded[top:bottom, left:right].mean() > 0.9
