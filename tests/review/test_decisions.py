"""Decisions, from the request to the study's files."""

import pytest

from octaseg.results import open_study


def read_reviews(study):
    return [(row["review_status"], row["review_reason"]) for row in study.read_table()]


def test_table_after_each_action_equals_that_of_measure(study, client):
    client.decide(0, "accepted")
    client.decide(1, "rejected", '=1+1, "träge"\r\nsecond line')
    client.draw_box(2, "faz", 10, 10, 30, 30)
    assert read_reviews(study) == [("accepted", ""), ("rejected", '\'=1+1, "träge"\r\nsecond line'), ("", "")]
    for _ in range(2):  # with and without a byte-order mark
        content = (study.output_directory / "results.csv").read_bytes()
        study.measure()
        assert (study.output_directory / "results.csv").read_bytes() == content
        client.decide(1, "rejected", "motion")
    assert not list(study.output_directory.glob("preserved_files/results.*"))


def test_rejected_scan_leaves_summaries_and_repeatability(study, connect):
    study.analyze()
    assert study.read_table("repeatability.csv")
    with study.serve() as server:
        connect(server).decide(1, "rejected", "motion")
    assert not (study.output_directory / "repeatability.csv").exists()
    assert "excluded 1 from analysis: motion (n = 1)" in (study.output_directory / "methods.md").read_text("utf-8")
    with open_study(study.output_directory) as opened:
        assert [scan.is_included for scan in opened.scans] == [True, False, True]


def test_rejection_needs_a_reason(study, client):
    assert "reason" in client.decide(0, "rejected", "  ", expected_status=422)["detail"]
    assert read_reviews(study)[0] == ("", "")


def test_decision_follows_the_scan_through_a_rename_and_a_new_model(study, client):
    client.decide(0, "rejected", "shadow")
    study.rows[0]["image"] = (study.directory / "a.png").rename(study.directory / "z.png").name
    study.rows.reverse()
    study.analyze()
    assert client.open_scan(0)["scan"]["name"] == "z.png"  # an unsent change would still reach it
    assert (read_reviews(study)[2], "another model" in study.read_column("message")[2]) == (
        ("rejected", "shadow"),
        False,
    )
    study.analyze(level=0.7, update_model=True)
    assert (read_reviews(study)[2], "another model" in study.read_column("message")[2]) == (
        ("rejected", "shadow"),
        True,
    )


def test_disagreement_counts_as_a_rejection_until_it_is_resolved(study, start_server, connect):
    server = start_server()
    first, second = connect(server, "A"), connect(server, "B")
    second.open_scan(0)
    first.decide(0, "rejected", "blur")
    second.decide(0, "accepted")
    assert read_reviews(study)[0] == ("rejected", "blur; graders disagree")
    first.decide(0, "accepted", kind="adjudication")
    assert read_reviews(study)[0] == ("accepted", "")
    assert first.get("summary")["agreement"][0]["agreement"] == 0
    first.revert(0)
    assert read_reviews(study)[0][0] == "rejected"


def test_two_servers_share_a_study_and_agreement_is_reported(study, connect):
    for index in range(7):
        study.add_scan(f"{index}.png")
    study.analyze()
    with study.serve(is_masked=True) as first_server, study.serve(is_masked=True) as second_server:
        clients, scan_ids = (
            (connect(first_server, "A"), connect(second_server, "B")),
            first_server.views.workspace.scan_ids,
        )
        for scan_id, decisions in zip(scan_ids, ["aa"] * 5 + ["rr"] * 2 + ["ra"] * 2 + ["ar"], strict=True):
            for client, letter in zip(clients, decisions, strict=True):
                index = [scan["id"] for scan in client.scans].index(scan_id)
                client.decide(index, *{"a": ("accepted",), "r": ("rejected", "blur")}[letter])
    (row,) = study.read_table("grader_agreement.csv")
    assert list(row.values())[:9] == ["A", "B", "10", "10", "5", "2", "2", "1", "0.7"]
    assert float(row["kappa"]) == pytest.approx((0.7 - 0.54) / (1 - 0.54), abs=1e-5)
    assert study.read_column("review_status") == ["accepted"] * 5 + ["rejected"] * 5
    assert "2 graders, masked to" in (study.output_directory / "methods.md").read_text("utf-8")


def test_audit_trail_keeps_every_action_with_grader_and_time(study, start_server, connect):
    client = connect(start_server(), "@grader")
    client.decide(0, "rejected", "blur")
    client.revert(0)
    client.set_value(1, "laterality", "left")
    client.http.post("/api/actions", json=client.last_request).raise_for_status()  # a repeat after a lost response
    study.get_mask_path(2, "faz").write_bytes(study.get_mask_path(0, "vessel").read_bytes())
    study.measure()
    rows = study.read_table("audit_trail.csv")
    assert [
        [row[name] for name in ("grader", "image", "field", "value", "previous_value", "undoes")] for row in rows[:3]
    ] == [
        ["'@grader", "a.png", "decision", "rejected", "", ""],
        ["'@grader", "a.png", "decision", "", "rejected", "1"],
        ["'@grader", "b.png", "laterality", "OS", "", ""],
    ]
    assert [(row["grader"], row["field"]) for row in rows[3:]] == [("", "faz_mask")]
    assert all(row["time_utc"].endswith("Z") for row in rows)
    assert client.http.get("/api/audit_trail.csv").content == (study.output_directory / "audit_trail.csv").read_bytes()
