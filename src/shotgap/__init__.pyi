# The public surface. lazy_loader reads this file too.

from ._utils.messages import InputError as InputError
from .api.bound import bound as bound
from .api.cache import cache as cache
from .api.compare import compare as compare
from .api.demo import demo as demo
from .api.diagnose import diagnose as diagnose
from .api.download import download as download
from .api.embed import embed as embed
from .api.evaluate import evaluate as evaluate
from .api.export import export as export
from .api.fit import fit as fit
from .api.label import label as label
from .api.predict import load as load, predict as predict
from .api.reproduce import reproduce as reproduce
from .api.suggest import suggest as suggest
from .api.train import train as train
from .inference.exported import ExportedModel as ExportedModel
from .inference.prediction import Prediction as Prediction
from .learners.base import Learner as Learner, Linear as Linear, Support as Support
from .metrics.intervals import Estimate as Estimate
from .model.model import Model as Model
from .pipeline.estimator import FewShotClassifier as FewShotClassifier
from .research.training.losses import Answers as Answers, Discrepancy as Discrepancy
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

__version__: str
