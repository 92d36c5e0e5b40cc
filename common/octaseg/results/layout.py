"""File names in an output directory. Paths are relative to it, with forward slashes."""

import hashlib
import json

TABLE = "results.csv"
DICTIONARY = "data_dictionary.csv"
METHODS = "methods.md"
RUN = "run.json"
REPEATABILITY = "repeatability.csv"
AUDIT_TRAIL = "audit_trail.csv"
AGREEMENT = "grader_agreement.csv"
REPORT = "report.html"
MASKS = "masks"
PROBABILITIES = "probabilities"
REPORT_FILES = "report_files"
PRESERVED_FILES = "preserved_files"
OUTPUTS = (
    TABLE,
    DICTIONARY,
    METHODS,
    RUN,
    REPEATABILITY,
    REPORT,
    MASKS,
    PROBABILITIES,
    REPORT_FILES,
    PRESERVED_FILES,
    AUDIT_TRAIL,
    AGREEMENT,
)

STORE = ".octaseg"
DATABASE = f"{STORE}/study.sqlite"
STAGING = f"{STORE}/staging"
LOCK = f"{STORE}/lock"
QUEUE_LOCK = f"{STORE}/queue_lock"


def get_scan_id(output_stem: str) -> str:
    """An identifier that is valid in any file system and in a URL."""
    return hashlib.sha256(json.dumps(output_stem).encode()).hexdigest()[:20]


def get_report_file_path(output_stem: str, suffix: str) -> str:
    """The path of a scan's thumbnail (.jpg) or overlay (.js)."""
    return f"{REPORT_FILES}/{get_scan_id(output_stem)}{suffix}"


def get_outdated_marker_path(section_name: str) -> str:
    return f"{section_name}_is_outdated.txt"
