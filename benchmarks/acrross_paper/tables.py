"""The result tables. Each builder requests the runs that it needs from the runner and returns its rows."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from manifests import LABELLED_SCANNER
from markdown_tables import Row, format_mean_and_sd, format_table
from matplotlib.figure import Figure
from runs import ExperimentRunner

from octaseg.core.atomic import write_atomically
from octaseg.core.targets import FAZ, VESSEL
from octaseg.io.table_writer import write_table
from octaseg.metrics.comparison import Comparison

PAGE_STEM = "acrross-experiments"
METRIC_TITLES = {"auc": "AUC", "acc": "ACC", "gmean": "GMEAN", "kappa": "Kappa", "dice": "Dice", "fdr": "FDR"}
PAPER_DICE = {  # Liu et al., IEEE TMI 2022: OCTA-500, 140 training scans
    "U-Net": 0.909,
    "R2U-Net": 0.884,
    "CS-Net": 0.900,
    "nnU-Net-style": 0.902,
    "ACRROSS as published": 0.912,
    "ACRROSS(CS-Net) as published": 0.895,
}
UNET, MIXMATCH = "Compact U-Net", "MixMatch"  # MixMatch is that U-Net with the addition to ACRROSS that needs no pairs
ACRROSS, PUBLISHED_ACRROSS = "ACRROSS, default", "ACRROSS as published"
SEMI_SUPERVISED_METHODS = ("Mean Teacher", MIXMATCH, "PSL-style")
PLOTTED_METHODS = (UNET, "CS-Net", ACRROSS)
LABEL_BUDGETS = {"P = 32": 0.5, "P = 64": 1, "P = 128": 2, "N = 4": 4, "N = 20": 20, "N = 140": 140}  # in scans
REPEAT_SETS = {  # the test set, and the value of the column `scanners`
    "Real, one scanner": ("test_repeats", "same"),
    "Simulated, one scanner": ("simulated_test", "same"),
    "Simulated, across scanners": ("simulated_test", "different"),
}


def _get_seeds(condition: str) -> range:
    return range(3 if condition == "P = 32" else 1)


def _compute_mean(runner: ExperimentRunner, method: str, condition: str, metric: str = "dice", **options: Any) -> float:
    scores = pd.concat(runner.read_scores(method, condition, seed, **options) for seed in _get_seeds(condition))
    return scores[metric].mean()


def _compute_repeat_dice(runner: ExperimentRunner, method: str, condition: str, repeat_set: str) -> float:
    test_set, scanners = REPEAT_SETS[repeat_set]
    pairs = runner.read_scores(method, condition, test_set=test_set, file_name="repeats.csv")
    return pairs.dice[pairs.scanners == scanners].mean()


def _format_dice_difference(runner: ExperimentRunner, condition: str, reference: str, method: str) -> str:
    """The mean Dice difference, and Wilcoxon's p-value over the test scans."""
    if method == reference:
        return ""
    runs = [(name, seed) for name in (reference, method) for seed in _get_seeds(condition)]
    directories = [runner.evaluate_run(name, condition, seed) for name, seed in runs]
    test = next(
        row for row in Comparison(directories, [name for name, _ in runs]).run_tests() if row["metric"] == "dice"
    )
    return f"{test['difference']:+.4f} (p = {test['p_wilcoxon']:.1g})"


def _build_metrics_row(runner: ExperimentRunner, method: str) -> Row:
    scores = runner.read_scores(method, "N = 140")
    cells = {title: format_mean_and_sd(scores[metric]) for metric, title in METRIC_TITLES.items()}
    return {"Method": method, **cells, "CPU s": f"{runner.read_cpu_seconds(method, 'N = 140'):.0f}"}


def build_all_labels_table(runner: ExperimentRunner) -> list[Row]:
    networks = "U-Net", "R2U-Net", "CS-Net", "nnU-Net-style", "nnU-Net-style, our optimiser", "OCTA-Net", "FRNet-style"
    return [
        _build_metrics_row(runner, method)
        | {"Dice against the first row": _format_dice_difference(runner, "N = 140", UNET, method)}
        | {"Paper's Dice": f"{PAPER_DICE[method]:.3f}" if method in PAPER_DICE else ""}
        for method in (UNET, *networks, PUBLISHED_ACRROSS, "ACRROSS(CS-Net) as published")
    ]


def build_default_schedule_table(runner: ExperimentRunner) -> list[Row]:
    return [
        _build_metrics_row(runner, method) | {"Dice, four places": f"{_compute_mean(runner, method, 'N = 140'):.4f}"}
        for method in ("Compact U-Net, default length", "Compact U-Net, one_scanner")
    ]


def build_few_labels_table(runner: ExperimentRunner) -> list[Row]:
    condition, ablations = "P = 32", ("AE (no KL)", "No per-scanner stems")
    references = dict.fromkeys(ablations, PUBLISHED_ACRROSS) | {ACRROSS: MIXMATCH}
    rows = []
    for method in (UNET, "CS-Net", *SEMI_SUPERVISED_METHODS, PUBLISHED_ACRROSS, *ablations, ACRROSS):
        reference = references.get(method, UNET)
        seed_scores = [runner.read_scores(method, condition, seed) for seed in _get_seeds(condition)]
        cpu_seconds = [runner.read_cpu_seconds(method, condition, seed) for seed in _get_seeds(condition)]
        rows.append(
            {
                "Method": method,
                "Dice": f"{pd.concat(seed_scores).dice.mean():.4f}",
                "Each seed": ", ".join(f"{scores.dice.mean():.3f}" for scores in seed_scores),
                "AUC": f"{pd.concat(seed_scores).auc.mean():.3f}",
                "Against": "" if method == reference else reference,
                "Dice difference": _format_dice_difference(runner, condition, reference, method),
                "CPU s": f"{np.mean(cpu_seconds):.0f}",
            }
        )
    return rows


def build_label_budget_table(runner: ExperimentRunner) -> list[Row]:
    rows = []
    for method in (*PLOTTED_METHODS, *SEMI_SUPERVISED_METHODS):
        rows.append({"Method": method} | dict.fromkeys(LABEL_BUDGETS, ""))
        for budget in ("P = 32", "P = 64") if method in SEMI_SUPERVISED_METHODS else LABEL_BUDGETS:
            dice, auc = (_compute_mean(runner, method, budget, metric) for metric in ("dice", "auc"))
            rows[-1][budget] = f"{dice:.3f} / {auc:.3f}"
    return rows


def build_reproducibility_table(runner: ExperimentRunner) -> list[Row]:
    budgets_by_method = dict.fromkeys(PLOTTED_METHODS, tuple(LABEL_BUDGETS))
    budgets_by_method |= {PUBLISHED_ACRROSS: ("P = 32", "N = 140"), MIXMATCH: ("P = 32", "P = 64")}
    return [
        {"Repeats": repeat_set, "Method": method}
        | dict.fromkeys(LABEL_BUDGETS, "")
        | {budget: f"{_compute_repeat_dice(runner, method, budget, repeat_set):.3f}" for budget in budgets}
        for repeat_set in REPEAT_SETS
        for method, budgets in budgets_by_method.items()
    ]


def build_capillary_table(runner: ExperimentRunner) -> list[Row]:
    rows = []
    for method in ("Otsu", "Local mean", "Frangi", "VICCE-style", UNET, PUBLISHED_ACRROSS, ACRROSS):
        read_scores = partial(runner.read_scores, method, "capillaries", target=VESSEL)
        pairs = read_scores(test_set="test_repeats", file_name="repeats.csv")
        rows.append(
            {
                "Method": method,
                "Dice, Kreitner (synthetic)": f"{read_scores(test_set='kreitner').dice.mean():.3f}",
                "Dice, OCTA-500 (3 scans)": f"{read_scores(test_set='octa500_all_vessels').dice.mean():.3f}",
                "Repeat kappa": f"{pairs.kappa.mean():.3f}",
                "Density of the repeats": f"{pairs.density.mean():.3f}",
            }
        )
    return rows


def build_faz_table(runner: ExperimentRunner) -> list[Row]:
    def read_scores(method: str, test_set: str, split: str, closing_radius: int) -> pd.DataFrame:
        settings = {"split": split, "reproducibility": False, "to_masks#faz_closing_radius": closing_radius}
        return runner.read_scores(method, "capillaries", target=FAZ, test_set=test_set, **settings)

    rows = []
    for method in ("Díaz", "Lu-style", UNET, PUBLISHED_ACRROSS, ACRROSS):
        uses_closing = method not in ("Díaz", "Lu-style")
        row = {"Method": f"Closing rule on {method}" if uses_closing else method}
        for title, test_set in {"OCTA-500": "octa500_3mm", "OCTA-25K": "octa25k"}.items():
            best_radius = 3
            if uses_closing:
                best_radius = max(
                    (3, 5, 8), key=lambda radius: read_scores(method, test_set, "val", radius).dice.mean()
                )
            scores = read_scores(method, test_set, "test", best_radius)
            row[f"{title} Dice"] = format_mean_and_sd(scores.dice)
            row[f"{title} Jaccard"] = format_mean_and_sd(scores.jaccard)
        rows.append(row)
    return rows


def build_scanner_table(runner: ExperimentRunner) -> list[Row]:
    rows = []
    runs = (UNET, "one scanner"), (PUBLISHED_ACRROSS, "one scanner"), (PUBLISHED_ACRROSS, "four scanners")
    for method, condition in runs:
        scores = runner.read_scores(method, condition, test_set="simulated_test")
        is_labelled_scanner = scores.scanner == LABELLED_SCANNER
        repeat_dice = _compute_repeat_dice(runner, method, condition, "Simulated, across scanners")
        rows.append(
            {
                "Method": method,
                "Pairs from": "" if method == UNET else condition,
                "Dice, labelled scanner": format_mean_and_sd(scores.dice[is_labelled_scanner]),
                "Dice, other scanners": format_mean_and_sd(scores.dice[~is_labelled_scanner]),
                "Agreement across scanners": f"{repeat_dice:.3f}",
            }
        )
    return rows


def build_patch_distribution_table(runner: ExperimentRunner) -> list[Row]:
    conditions = {"From 4 scans": "P = 128", "From 32 scans": "P = 128 from 32 scans"}
    return [
        {"Method": method}
        | {title: format_mean_and_sd(runner.read_scores(method, name).dice) for title, name in conditions.items()}
        for method in (UNET, ACRROSS)
    ]


TABLE_BUILDERS = {
    "few_labels": build_few_labels_table,
    "all_labels": build_all_labels_table,
    "longer": build_default_schedule_table,
    "label_budget": build_label_budget_table,
    "reproducibility": build_reproducibility_table,
    "capillaries": build_capillary_table,
    "faz": build_faz_table,
    "scanners": build_scanner_table,
    "patch_spread": build_patch_distribution_table,
}


def _write_label_budget_plot(runner: ExperimentRunner, path: Path) -> None:
    panels = {
        "Dice against labels, OCTA-500": partial(_compute_mean, runner),
        "Dice between real repeats": partial(_compute_repeat_dice, runner, repeat_set="Real, one scanner"),
        "Dice across simulated scanners": partial(
            _compute_repeat_dice, runner, repeat_set="Simulated, across scanners"
        ),
    }
    figure, scan_counts = Figure(figsize=(12, 3.8), layout="constrained"), list(LABEL_BUDGETS.values())
    for axes, (title, compute_dice) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for method, marker in zip(PLOTTED_METHODS, "osD", strict=True):
            dice_values = [compute_dice(method, budget) for budget in LABEL_BUDGETS]
            axes.semilogx(scan_counts, dice_values, marker=marker, label=method)
        axes.set_xticks(scan_counts, [budget.replace(" = ", "\n") for budget in LABEL_BUDGETS])
        axes.set(title=title, xlabel="P patches or N scans labelled")
        axes.minorticks_off()
    figure.axes[0].plot(140, PAPER_DICE[PUBLISHED_ACRROSS], "k*", markersize=10, label="The paper's best")
    figure.axes[0].legend()
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=80)


def update_documentation(table_name: str, runner: ExperimentRunner, docs_directory: Path) -> None:
    """Write the table as CSV, and replace the text between its marker comments in the page."""
    rows = TABLE_BUILDERS[table_name](runner)
    write_table(rows, docs_directory / PAGE_STEM / f"{table_name}.csv", columns=list(rows[0]))
    if table_name == "reproducibility":
        _write_label_budget_plot(runner, docs_directory / PAGE_STEM / "label_budget.png")
    table = format_table(rows)
    print(f"\n{table}\n", flush=True)
    if (page_path := docs_directory / f"{PAGE_STEM}.md").exists():
        pattern = rf"(?s)(<!-- {table_name} -->\n).*?(<!-- end -->)"
        text = re.sub(pattern, lambda match: f"{match[1]}{table}\n{match[2]}", page_path.read_text(encoding="utf-8"))
        with write_atomically(page_path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
