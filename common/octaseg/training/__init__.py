"""One trainer, its data and its handlers. The algorithms that it runs are in `methods`."""

from .batches import Batches
from .cohort import Cohort
from .gated_batches import GatedBatches
from .handlers import BestModelHandler, CheckpointHandler, TrainingLogHandler
from .optimizers import Muon
from .storage import RunDirectory, load_initial_weights
from .trainer import StepTrainer
from .validation import DiceValidator

__all__ = [
    "Batches",
    "BestModelHandler",
    "CheckpointHandler",
    "Cohort",
    "DiceValidator",
    "GatedBatches",
    "Muon",
    "RunDirectory",
    "StepTrainer",
    "TrainingLogHandler",
    "load_initial_weights",
]
