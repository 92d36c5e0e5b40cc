"""Random sequences of commands, edits and kills, compared with a model of what the user expects."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from PIL import Image

from octaseg.core.errors import UserError

ROW_INDICES = st.integers(0, 11)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "save_probabilities": st.just(True),
        "analyse": st.just(False),
        "fov_mm": st.sampled_from([1, 2]),
        "level": st.sampled_from([0.5, 0.8]),
    },
)


class Killed(BaseException):
    pass


class StudyMachine(RuleBasedStateMachine):
    def __init__(self, study):
        super().__init__()
        self.study, self.scan_count, self.name_count, self.removed_rows = study, 0, 0, []
        self.level, self.fov_mm, self.has_probabilities = 0.5, 1, False
        self.faz_sides = {}  # of the latest correction, by the seed of the scan
        self.edited_contents, self.output_paths = set(), set()
        for _ in range(3):
            self.add_scan()
        self.study.analyze(fov_mm=1)
        self.check_results()

    def create_name(self):
        self.name_count += 1
        return f"name{self.name_count}"

    def get_row(self, index):
        return self.study.rows[index % len(self.study.rows)]

    @rule()
    def add_scan(self):
        self.scan_count += 1
        name = self.create_name()
        self.study.add_scan(f"{name}.png", seed=self.scan_count, study_id=name, fov_mm="")
        self.study.rows[-1]["scan_seed"] = self.scan_count

    @rule(index=ROW_INDICES)
    def rename_scan(self, index):
        self.get_row(index)["study_id"] = name = self.create_name()
        self.study.rename_scan(index % len(self.study.rows), f"{name}.png")

    @rule(first_index=ROW_INDICES, second_index=ROW_INDICES)
    def swap_study_ids(self, first_index, second_index):
        first, second = self.get_row(first_index), self.get_row(second_index)
        first["study_id"], second["study_id"] = second["study_id"], first["study_id"]

    @precondition(lambda self: len(self.study.rows) > 1)
    @rule(index=ROW_INDICES)
    def remove_scan(self, index):
        """The first row stays, so that the list is never a different study."""
        self.removed_rows.append(self.study.rows.pop(1 + index % (len(self.study.rows) - 1)))

    @precondition(lambda self: self.removed_rows)
    @rule()
    def restore_removed_scan(self):
        self.study.rows.append(self.removed_rows.pop())

    @precondition(lambda self: self.is_table_current)
    @rule(index=ROW_INDICES, side=st.integers(14, 24))
    def correct_mask(self, index, side):
        index %= len(table := self.study.read_table())
        self.study.correct_faz(index, side=side)
        self.faz_sides[table[index]["scan_seed"]] = side

    @rule(name=st.sampled_from(["results.csv", "methods.md", "report.html"]))
    def edit_document(self, name):
        with (path := self.study.output_directory / name).open("ab") as file:
            file.write(b"\r\n")
        self.edited_contents.add(path.read_bytes())

    @rule(options=OPTIONS)
    def analyze(self, options):
        self.run_analysis(options)
        self.check_results()

    @rule(options=OPTIONS, rename_count=st.integers(0, 25))
    def analyze_and_kill(self, options, rename_count):
        """Continue with a copy of the directory from the moment of the kill, so that no cleanup code has run."""
        root, renames, replace = self.study.output_directory, iter(range(rename_count)), Path.replace

        def replace_or_kill(path, target):
            if next(renames, None) is None:
                shutil.copytree(root, root.with_name("killed"))
                raise Killed
            return replace(path, target)

        with pytest.MonkeyPatch.context() as patch, suppress(Killed):
            patch.setattr(Path, "replace", replace_or_kill)
            self.run_analysis(options)
        self.is_table_current = False
        if root.with_name("killed").exists():
            shutil.rmtree(root)
            root.with_name("killed").rename(root)

    @rule()
    def measure(self):
        try:
            self.study.measure()
        except UserError as error:
            assert not self.is_table_current
            assert "not finished" in str(error)

    def run_analysis(self, options):
        options = dict(options)
        update_model, self.level = "level" in options, options.pop("level", self.level)
        self.fov_mm = options.get("fov_mm", self.fov_mm)
        self.has_probabilities |= "save_probabilities" in options
        self.study.analyze(run={"settings": {"level": self.level}}, update_model=update_model, **options)

    def check_results(self):
        self.is_table_current = True
        table, root = self.study.read_table(), self.study.output_directory
        assert [row["image"] for row in table] == [row["study_id"] for row in self.study.rows]
        for row, manifest_row in zip(table, self.study.rows, strict=True):
            side = self.faz_sides.get(row["scan_seed"], 12)
            assert (row["status"], "corrected" in row["message"]) == ("ok", side != 12)
            assert float(row["faz_area_mm2"]) == pytest.approx((side / 48 * self.fov_mm) ** 2, rel=1e-4)
            assert np.count_nonzero(Image.open(root / row["faz_mask"])) == side**2
            pixels = np.asarray(Image.open(self.study.directory / manifest_row["image"]))
            assert np.mean((np.asarray(Image.open(root / row["vessel_mask"])) > 0) == (pixels > 255 * self.level)) > 0.9
            assert float(row["vessel_area_density"]) == pytest.approx(1 - self.level, abs=0.1)
            assert (root / row["vessel_mask"].replace("masks", "probabilities")).exists() == self.has_probabilities

    @invariant()
    def check_nothing_is_lost(self):
        outputs = {name: content for name, content in self.study.read_outputs().items() if ".partial." not in name}
        assert outputs.keys() >= self.output_paths
        self.output_paths = set(outputs)
        assert all(any(other.startswith(content) for other in outputs.values()) for content in self.edited_contents)

    def teardown(self):
        """Every correction and setting must still apply once all scans are listed again."""
        self.study.rows += self.removed_rows
        self.analyze({})


def test_no_sequence_of_commands_loses_work(create_study):
    run_state_machine_as_test(
        seed(0)(lambda: StudyMachine(create_study())),
        settings=settings(
            max_examples=15,
            stateful_step_count=20,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
