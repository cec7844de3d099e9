"""The `pd_op` dialect: Paddle 3's operators, a file for each family."""

from xpir.dialects.pd_op.activation import *
from xpir.dialects.pd_op.alignment import *
from xpir.dialects.pd_op.binary import *
from xpir.dialects.pd_op.complex import *
from xpir.dialects.pd_op.control_flow import *
from xpir.dialects.pd_op.conv import *
from xpir.dialects.pd_op.creation import *
from xpir.dialects.pd_op.detection import *
from xpir.dialects.pd_op.factorization import *
from xpir.dialects.pd_op.function import *
from xpir.dialects.pd_op.fused import *
from xpir.dialects.pd_op.gradients import *
from xpir.dialects.pd_op.graph import *
from xpir.dialects.pd_op.indexing import *
from xpir.dialects.pd_op.interpolate import *
from xpir.dialects.pd_op.io import *
from xpir.dialects.pd_op.linalg import *
from xpir.dialects.pd_op.loss import *
from xpir.dialects.pd_op.manipulation import *
from xpir.dialects.pd_op.norm import *
from xpir.dialects.pd_op.opaque import *
from xpir.dialects.pd_op.optimizer import *
from xpir.dialects.pd_op.padding import *
from xpir.dialects.pd_op.pool import *
from xpir.dialects.pd_op.primitives import mark_primitives
from xpir.dialects.pd_op.quantize import *
from xpir.dialects.pd_op.random import *
from xpir.dialects.pd_op.recurrent import *
from xpir.dialects.pd_op.reduction import *
from xpir.dialects.pd_op.repetition import *
from xpir.dialects.pd_op.rescaling import *
from xpir.dialects.pd_op.scatter import *
from xpir.dialects.pd_op.search import *
from xpir.dialects.pd_op.sequence import *
from xpir.dialects.pd_op.solver import *
from xpir.dialects.pd_op.special import *
from xpir.dialects.pd_op.spectral import *
from xpir.dialects.pd_op.statistics import *
from xpir.dialects.pd_op.tagging import *
from xpir.dialects.pd_op.tensor_array import *
from xpir.dialects.pd_op.unary import *
from xpir.dialects.pd_op.vision import *
from xpir.dialects.pd_op.yolo_loss import *

mark_primitives()
