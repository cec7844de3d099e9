"""Says why a model breaks in low precision, and tunes it to an error budget."""

from xpir.precision.diagnosis import Diagnosis
from xpir.precision.metrics import output_error
from xpir.precision.report import html_report
from xpir.precision.side_by_side import diagnose
from xpir.precision.tuned import Tuned
from xpir.precision.tuning import tune

__all__ = ["Diagnosis", "Tuned", "diagnose", "html_report", "output_error", "tune"]
