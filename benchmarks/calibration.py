"""False-positive rate and interval coverage of `octaseg stats`, on simulated tables of measurements."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from markdown_tables import format_table_lines
from scipy.stats import ttest_ind

from octaseg.core.errors import UserError
from octaseg.statistics.groups import GroupDesign, compare_groups
from octaseg.statistics.scans import ScanRow

TRUE_EFFECT = 0.8  # in standard deviations of the control eyes
Range = tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """Each study draws its parameters uniformly from these ranges."""

    patient_count: tuple[int, int] = (15, 60)
    case_fraction: Range = (0.3, 0.7)
    sd_ratio: Range = (0.5, 2)  # of cases to controls
    eye_correlation: Range = (0.4, 0.9)
    has_covariates: bool = False  # age, which also differs between the groups, and sex
    fellow_eye_probability: float = 0  # that a case's second eye is a control
    is_skewed: bool = False


SCENARIOS = {
    "15 to 60 patients": Scenario(),
    "The same, adjusted for age and sex": Scenario(has_covariates=True),
    "Half of the cases' fellow eyes are controls": Scenario(fellow_eye_probability=0.5),
    "15 patients, adjusted for age and sex": Scenario(patient_count=(15, 15), has_covariates=True),
    "5 cases with three times the SD of 10 controls": Scenario(
        patient_count=(15, 15), case_fraction=(1 / 3, 1 / 3), sd_ratio=(3, 3)
    ),
    "Log-normal values (skewness 1.75)": Scenario(is_skewed=True),
}


def simulate_rows(scenario: Scenario, effect: float, rng: np.random.Generator) -> Iterator[ScanRow]:
    """70% of the patients give both eyes, and each eye has one to three repeats."""
    patient_count = int(rng.integers(*scenario.patient_count, endpoint=True))
    case_count = round(patient_count * rng.uniform(*scenario.case_fraction))
    sd_ratio, correlation = rng.uniform(*scenario.sd_ratio), rng.uniform(*scenario.eye_correlation)
    for patient in range(patient_count):
        age, sex = round(rng.normal(60 + 5 * (patient < case_count), 10)), rng.choice(["F", "M"])
        patient_deviation = rng.normal(0, np.sqrt(correlation))
        for index, side in enumerate(("OD", "OS")[: 1 + (rng.random() < 0.7)]):
            is_case = patient < case_count and not (index and rng.random() < scenario.fellow_eye_probability)
            deviation = patient_deviation + rng.normal(0, np.sqrt(1 - correlation))
            if scenario.is_skewed:
                deviation = (np.exp(deviation / 2) - np.exp(1 / 8)) / 0.604  # mean 0, standard deviation 1
            value = effect + sd_ratio * deviation if is_case else deviation
            value += scenario.has_covariates * (0.05 * age + 0.3 * (sex == "F"))
            cells = {"patient_id": str(patient), "laterality": side, "age": str(age), "sex": str(sex)}
            cells["group"] = "case" if is_case else "control"
            for _ in range(rng.integers(1, 4)):
                yield ScanRow(cells=cells, values={"value": value + rng.normal(0, 0.3)}, field_size_mm=(3, 3))


def measure_rates(scenario: Scenario, study_count: int, seed: int) -> tuple[float, float, float]:
    """False positives; coverage, on other studies; and the false positives of a t-test on the scans.

    A study for which no comparison is made is replaced by another.
    """
    design = GroupDesign(group="group", measurements=["value"], covariates=["age", "sex"] * scenario.has_covariates)
    rng, outcomes = np.random.default_rng(seed), []
    while len(outcomes) < study_count:
        null_rows, effect_rows = (list(simulate_rows(scenario, effect, rng)) for effect in (0, TRUE_EFFECT))
        try:
            null, effect = (compare_groups(rows, design).comparisons[0] for rows in (null_rows, effect_rows))
        except UserError:  # by chance, sex nearly determines the group
            continue
        samples = ([r.values["value"] for r in null_rows if r.cells["group"] == group] for group in ("case", "control"))
        is_covered = effect["ci_low"] <= TRUE_EFFECT <= effect["ci_high"]
        outcomes.append((null["p_value"] < 0.05, is_covered, ttest_ind(*samples).pvalue < 0.05))
    return tuple(np.mean(outcomes, axis=0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--study_count", type=int, default=1000, help="of each scenario, with and without an effect")
    args = parser.parse_args()

    def generate_rows() -> Iterator[list[str]]:
        yield ["Studies", "False positives", "Coverage", "False positives of a t-test on scans"]
        for seed, (name, scenario) in enumerate(SCENARIOS.items()):
            yield [name, *(f"{rate:.1%}" for rate in measure_rates(scenario, args.study_count, seed))]

    for line in format_table_lines(generate_rows()):
        print(line, flush=True)


if __name__ == "__main__":
    main()
