"""The lock, and the processes that share one run."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from octaseg.core.errors import UserError
from octaseg.results import ResultFolder

HOLD_LOCK = """
import sys
from octaseg.results import ResultFolder
results = ResultFolder.reopen(sys.argv[1])
print("locked", flush=True)
sys.stdin.read()
"""


def test_second_command_is_rejected_until_the_first_is_killed(study):
    study.analyze()
    command = [sys.executable, "-c", HOLD_LOCK, study.output_directory]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"locked"
        previous_files = study.read_files()
        for run_command in (study.analyze, study.measure):
            with pytest.raises(UserError, match="in use by another octaseg command"):
                run_command()
        assert study.read_files() == previous_files
        process.kill()
    assert study.analyze().reused == 2


def test_command_in_another_thread_is_rejected(study):
    with study.open_results(), ThreadPoolExecutor(1) as executor, pytest.raises(UserError, match="in use"):
        executor.submit(study.open_results).result()


def test_abandoned_instance_yields_to_a_new_one_in_its_thread(study):
    abandoned = study.open_results()
    study.segment_scan(abandoned, abandoned.pending()[0])
    assert study.analyze().reused == 1
    with pytest.raises(UserError, match="another command has used"):
        abandoned.finish()


def test_instance_can_be_finished_twice(study):
    results = study.open_results()
    first_record, second_record = results.pending()
    study.segment_scan(results, first_record)
    assert results.finish().ok == 1
    study.segment_scan(results, second_record)
    assert results.finish().ok == 2


def test_attached_instance_shares_the_run(study, tmp_path):
    results = study.open_results()
    shared_run = pickle.loads(pickle.dumps(results.share(results.pending())))
    with ResultFolder.attach(shared_run) as attached:
        study.segment_scan(attached, shared_run.records[0])
        study.segment_scan(results, shared_run.records[1])
    results.merge(attached.progress())
    assert results.finish().ok == 2
    study.analyze(tmp_path / "single")
    assert study.read_outputs() == study.read_outputs(tmp_path / "single")
