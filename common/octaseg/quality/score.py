"""The quality score and the artefact flags, which are derived from the same four losses of quality."""

import math

from .model import Prediction

LOW_SCORE = 0.6  # a score below it always has a flag
MAX_LOSS = 0.25  # an artefact that removes more of the score is flagged
UNGRADABLE_FRACTION_SCALE = 0.35  # an ungradable fraction of this size reduces the score to 1/e
SEVERITY_WEIGHTS = {"blur": 0.8, "noise": 0.8, "motion": 0.5}  # the loss at a severity of 1
SEVERITY_FLOOR = 0.05  # the network gives artefact-free examples this mean severity
SEVERITY_REASONS = {
    "blur": "the scan is blurred",
    "noise": "capillaries hardly stand out from the noise",
    "motion": "motion lines cross the scan",
}
REGION_REASONS = {"shadow": "in shadow or has no signal", "motion": "corrupted by motion", "blur": "out of focus"}


def compute_score(prediction: Prediction, ungradable_fractions: dict[str, float]) -> tuple[float, dict[str, str]]:
    """The score from 0 to 1, and the reason of each flag."""
    losses, reasons = {}, {}
    for flag in ("shadow", "motion", "blur", "noise"):
        fraction = ungradable_fractions.get(flag, 0)
        region_loss = 1 - math.exp(-fraction / UNGRADABLE_FRACTION_SCALE)
        severity_loss = (
            SEVERITY_WEIGHTS.get(flag, 0)
            * max(prediction.severities.get(flag, 0) - SEVERITY_FLOOR, 0)
            / (1 - SEVERITY_FLOOR)
        )
        losses[flag] = 1 - (1 - region_loss) * (1 - severity_loss)
        is_regional = region_loss >= severity_loss and flag in REGION_REASONS
        reasons[flag] = (
            f"{fraction:.0%} of the scan is {REGION_REASONS[flag]}" if is_regional else SEVERITY_REASONS[flag]
        )
    score = round(math.prod(1 - loss for loss in losses.values()), 2)
    threshold = min(MAX_LOSS, max(losses.values())) if score < LOW_SCORE else MAX_LOSS
    return score, {flag: reasons[flag] for flag, loss in losses.items() if loss >= threshold}
