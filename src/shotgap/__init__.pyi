# The public surface. lazy_loader reads this file too.

from ._utils.messages import InputError as InputError
from .api.bounding import bound as bound
from .api.diagnosing import diagnose as diagnose
from .api.evaluating import compare as compare, evaluate as evaluate
from .api.export import export as export
from .api.fitting import fit as fit
from .api.housekeeping import cache as cache, demo as demo, download as download
from .api.labelling import label as label
from .api.predict import load as load, predict as predict
from .api.reproducing import reproduce as reproduce
from .api.suggesting import suggest as suggest
from .api.training import embed as embed, train as train
from .inference.exported import ExportedModel as ExportedModel
from .inference.prediction import Prediction as Prediction
from .learners.base import Learner as Learner, Linear as Linear, Support as Support
from .metrics.intervals import Estimate as Estimate
from .model.model import Model as Model
from .pipeline.estimator import FewShotClassifier as FewShotClassifier
from .results.labelling import Labelling as Labelling
from .results.measuring import (
    Bound as Bound,
    Comparison as Comparison,
    Diagnosis as Diagnosis,
    Evaluation as Evaluation,
    Reproduction as Reproduction,
)
from .results.outcomes import (
    Cache as Cache,
    Download as Download,
    Embedding as Embedding,
    Export as Export,
    Fit as Fit,
    ModelEvaluation as ModelEvaluation,
    Run as Run,
    Suggestions as Suggestions,
)
from .results.predictions import Predictions as Predictions
from .training.losses import Answers as Answers, Discrepancy as Discrepancy

__version__: str
