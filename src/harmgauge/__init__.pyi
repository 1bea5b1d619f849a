from .api.calibrating import acalibrate as acalibrate
from .api.calibrating import calibrate as calibrate
from .api.catalog import fetch as fetch
from .api.catalog import list_suites as list_suites
from .api.deciding import compare as compare
from .api.deciding import gate as gate
from .api.importing import import_results as import_results
from .api.reporting import export as export
from .api.reporting import overview as overview
from .api.reporting import summarize as summarize
from .api.reviewing import import_labels as import_labels
from .api.reviewing import review as review
from .api.running import arun as arun
from .api.running import estimate as estimate
from .api.running import estimate_grading as estimate_grading
from .api.running import grade as grade
from .api.running import load as load
from .api.running import run as run
from .errors import HarmgaugeError as HarmgaugeError
from .errors import InputError as InputError
from .errors import RunStoppedError as RunStoppedError
from .report.formats import render as render
from .store.reader import Run as Run

__version__: str
