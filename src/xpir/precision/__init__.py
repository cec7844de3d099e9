"""Says why a model breaks in low precision, and tunes it to an error budget."""

from xpir.precision.diagnosis import Diagnosis
from xpir.precision.metrics import output_error
from xpir.precision.side_by_side import diagnose

__all__ = ["Diagnosis", "diagnose", "output_error"]
