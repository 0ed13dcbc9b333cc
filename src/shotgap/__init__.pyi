# The public surface. lazy_loader reads this file too.

from ._utils.messages import InputError as InputError
from .api.bound import bound as bound
from .api.cache import cache as cache
from .api.compare import compare as compare
from .api.demo import Demo as Demo, demo as demo
from .api.diagnose import diagnose as diagnose
from .api.diagnosis import Diagnosis as Diagnosis
from .api.distill import distill as distill
from .api.download import download as download
from .api.embed import embed as embed
from .api.evaluate import evaluate as evaluate
from .api.export import export as export
from .api.fit import fit as fit
from .api.label import label as label
from .api.predict import load as load, predict as predict
from .api.reproduce import reproduce as reproduce
from .api.serve import serve as serve
from .api.suggest import suggest as suggest
from .api.train import train as train
from .inference.exported import ExportedModel as ExportedModel
from .inference.prediction import Prediction as Prediction
from .learners.base import Learner as Learner, Linear as Linear, Support as Support
from .metrics.intervals import Estimate as Estimate
from .model.model import Model as Model
from .pipeline.estimator import FewShotClassifier as FewShotClassifier
from .report.cache import Cache as Cache
from .report.distill import Distillation as Distillation
from .report.embed import Embedding as Embedding
from .report.evaluate import ModelEvaluation as ModelEvaluation
from .report.export import Export as Export
from .report.fit import Fit as Fit
from .report.label import Labelling as Labelling
from .report.predict import Predictions as Predictions
from .report.serve import Serving as Serving
from .report.suggest import Suggestions as Suggestions
from .research.report.bound import Bound as Bound
from .research.report.compare import Comparison as Comparison
from .research.report.download import Download as Download
from .research.report.evaluate import Evaluation as Evaluation
from .research.report.reproduce import Reproduction as Reproduction
from .research.report.train import Run as Run
from .research.training.losses import Answers as Answers, Discrepancy as Discrepancy

__version__: str
