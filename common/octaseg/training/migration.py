"""Migration of training configs and checkpoints from format 1, which has no version field, to the current format."""

import ast
import json
import re
from typing import Any

from ..core.errors import UserError

FORMAT_VERSION = 2
VERSION_KEY = "training_format_version"

# `_target_` paths, relative to the package.
TARGETS = {
    "adaptation.Adda": "training.methods.alignment.Adda",
    "adaptation.AlternatingTrainer": "training.StepTrainer",
    "adaptation.Cycada": "training.methods.cycada.Cycada",
    "adaptation.Dcda": "training.methods.dcda.Dcda",
    "adaptation.DomainBatches": "training.domains.DomainBatches",
    "adaptation.Domains": "training.domains.DomainCohort",
    "adaptation.OutputAlignment": "training.methods.alignment.OutputAlignment",
    "adaptation.ShadowSelfTraining": "training.methods.synthetic_vessels.ShadowSelfTraining",
    "adaptation.SharedPretraining": "training.handlers.PretrainingCacheHandler",
    "adaptation.SourceOnly": "training.methods.adaptation.AdaptationMethod",
    "adaptation.StyleTransfer": "training.methods.style_transfer.StyleTransfer",
    "adaptation.TargetCheck": "training.domains.CollapseValidator",
    "adaptation.finish": "bundle.write_adapted_bundle",
    "adaptation.list_target_scans": "training.domains.list_target_scans",
    "bundle.start_from": "training.load_initial_weights",
    "bundle.training_settings": "bundle.get_training_settings",
    "bundle.write_bundle": "bundle.write_trained_bundle",
    "fine_tuning.BeforeAndAfter": "training.methods.fine_tuning.FineTuningComparison",
    "fine_tuning.FineTuningObjective": "training.methods.fine_tuning.FineTuningMethod",
    "fine_tuning.finish": "bundle.write_fine_tuned_bundle",
    "fine_tuning.keep_small_vessels": "training.methods.fine_tuning.lower_large_vessel_min_area",
    "fine_tuning.targets_to_tune": "training.methods.fine_tuning.select_tuned_targets",
    "fine_tuning.trained_network": "training.methods.fine_tuning.load_trained_network",
    "inference.Validation": "training.DiceValidator",
    "training.AcrrossObjective": "training.methods.acrross.AcrrossMethod",
    "training.ActivePatches": "training.methods.active_learning.ActiveLearningHandler",
    "training.BestWeights": "training.BestModelHandler",
    "training.ClippedSgd": "training.optimizers.ClippedSgd",
    "training.DeepSupervision": "training.methods.supervised.DeepSupervision",
    "training.MeanTeacher": "training.methods.semi_supervised.MeanTeacher",
    "training.MixMatch": "training.methods.semi_supervised.MixMatch",
    "training.Monitor": "training.TrainingLogHandler",
    "training.OctaNetObjective": "training.methods.supervised.OctaNetMethod",
    "training.Resume": "training.CheckpointHandler",
    "training.RunFolder": "training.RunDirectory",
    "training.SelfTraining": "training.methods.self_training.SelfTraining",
    "training.SupervisedObjective": "training.methods.supervised.SupervisedMethod",
    "training.VicceObjective": "training.methods.vicce.VicceMethod",
    "training.first_patches": "training.methods.active_learning.count_initial_patches",
    "training.two_stage_schedule": "training.methods.supervised.build_two_stage_scheduler",
}
# Identifiers in config keys, references and expressions.
NAMES = {
    "alignment_rate": "alignment_learning_rate",
    "asked": "requested_targets",
    "check": "validator",
    "checkpoint_parts": "checkpoint_components",
    "clutter_share": "clutter_probability",
    "discriminator_rate": "discriminator_learning_rate",
    "domains": "cohort",
    "doubled_share": "upscale_probability",
    "doubt": "ignore_probability_range",
    "drawn_share": "vessel_probability",
    "first_share": "coarse_share",
    "folder": "run_directory",
    "halved_share": "downscale_probability",
    "known": "model_targets",
    "logit_discriminator_rate": "logit_learning_rate",
    "logit_rate": "logit_learning_rate",
    "parts": "components",
    "rate": "base_learning_rate",
    "reflex_share": "reflex_probability",
    "shared_share": "shared_stem_probability",
    "shared_stem_share": "shared_stem_probability",
    "thinned_share": "thinning_probability",
    "translation_rate": "translation_learning_rate",
    "tuned": "tuned_targets",
    "turns": "rotations",
    "unknown_scale_share": "unknown_scale_probability",
    "until": "end_progress",
    "zoom_share": "zoom_probability",
}
REMOVED_ARGUMENTS = ("density_weight",)  # it rewarded a constant density, regardless of the scan
# Whole expressions.
EXPRESSIONS = {
    "$1.0 if @cohort.modality == 'OCT' else 0.0": "$@cohort.default_self_training_weight",
    "$5.0 if @cohort.source_polarity == @cohort.target_polarity else 0.0": "$@cohort.default_identity_weight",
    "$@cohort.source_polarity * @cohort.target_polarity": "$@cohort.relative_polarity",
    "$@folder.logs": "$@run_directory.log_directory",
    "$@folder.pairs": "$@run_directory.pair_cache",
    "$@manifest or @dataset_dir": ["@manifest", "@dataset_dir"],
}


def needs_migration(config: dict[str, Any]) -> bool:
    """Whether `config` is a complete training config in format 1. Inference configs have no `training` key."""
    return "training" in config and _get_version(config, VERSION_KEY) < FORMAT_VERSION


def migrate_config(config: dict[str, Any]) -> dict[str, Any]:
    return {VERSION_KEY: FORMAT_VERSION} | migrate_value(config) if needs_migration(config) else config


def migrate_value(value: Any, key: str = "") -> Any:
    """Apply the tables to a format 1 overlay or config item. Arguments of third-party components are not renamed."""
    if isinstance(value, list):
        return [migrate_value(item) for item in value]
    if isinstance(value, dict) and key != "_meta_":
        rename = _rename_identifiers if str(value.get("_target_", "octaseg")).startswith("octaseg") else str
        items = {str(name): item for name, item in value.items() if not str(name).endswith(REMOVED_ARGUMENTS)}
        return {rename(name): migrate_value(item, name) for name, item in items.items()}
    if isinstance(value, str) and key.endswith("_target_") and value.startswith("octaseg"):
        package, _, path = value.partition(".")  # a packed bundle's package name has a suffix
        return f"{package}.{TARGETS.get(path, path)}"
    if isinstance(value, str) and value.startswith(("@", "$")):
        return EXPRESSIONS.get(value) or _rename_identifiers(value)
    return value


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    if _get_version(checkpoint, "format_version") == FORMAT_VERSION:
        return checkpoint
    texts = checkpoint["identity"]  # format 1 stored the repr of each setting
    identity = {"data_digest": texts.pop("the data"), "process_count": int(texts.pop("the number of processes", 1))}
    settings = json.loads(json.dumps({name: _parse_repr(text) for name, text in texts.items()}, default=repr))
    if "selection" in checkpoint:
        checkpoint["selection"]["stale_count"] = checkpoint["selection"].pop("waited")
    return checkpoint | {"identity": migrate_config(settings) | identity}


def _get_version(stored: dict[str, Any], key: str) -> int:
    if (version := stored.get(key, 1)) not in range(1, FORMAT_VERSION + 1):
        raise UserError(f"{key} is {version!r}, but this octaseg supports 1 to {FORMAT_VERSION}; upgrade octaseg")
    return version


def _rename_identifiers(text: str) -> str:
    return re.sub(r"\w+", lambda match: NAMES.get(match[0], match[0]), text)


def _parse_repr(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):
        return text
