"""Gradient ops, each derived from its forward op."""

from xpir.dialects.pd_op.gradients.base import GradOp as GradOp
from xpir.dialects.pd_op.gradients.binary import *
from xpir.dialects.pd_op.gradients.factorization import *
from xpir.dialects.pd_op.gradients.graph import *
from xpir.dialects.pd_op.gradients.image import *
from xpir.dialects.pd_op.gradients.linalg import *
from xpir.dialects.pd_op.gradients.loss import *
from xpir.dialects.pd_op.gradients.movement import *
from xpir.dialects.pd_op.gradients.pointwise import *
from xpir.dialects.pd_op.gradients.pool import *
from xpir.dialects.pd_op.gradients.quantize import *
from xpir.dialects.pd_op.gradients.recurrent import *
from xpir.dialects.pd_op.gradients.reduction import *
from xpir.dialects.pd_op.gradients.special import *
from xpir.dialects.pd_op.gradients.spectral import *
from xpir.dialects.pd_op.gradients.transformer import *
