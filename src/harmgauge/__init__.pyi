from .api.calibrate import acalibrate as acalibrate
from .api.calibrate import calibrate as calibrate
from .api.compare import compare as compare
from .api.export import export as export
from .api.fetch import fetch as fetch
from .api.folders import load as load
from .api.gate import gate as gate
from .api.grade import estimate_grading as estimate_grading
from .api.grade import grade as grade
from .api.import_results import import_results as import_results
from .api.report import overview as overview
from .api.report import summarize as summarize
from .api.review import import_labels as import_labels
from .api.review import review as review
from .api.run import arun as arun
from .api.run import estimate as estimate
from .api.run import run as run
from .api.suites import list_suites as list_suites
from .errors import HarmgaugeError as HarmgaugeError
from .errors import InputError as InputError
from .errors import RunStoppedError as RunStoppedError
from .report.formats import render as render
from .stats.metrics import Metric as Metric
from .store.grid import Grid as Grid
from .store.reader import Run as Run

__version__: str
