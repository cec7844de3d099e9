"""The `pd_op` dialect: Paddle 3's operators, a file for each family."""

from xpir.dialects.pd_op.activation import *
from xpir.dialects.pd_op.binary import *
from xpir.dialects.pd_op.control_flow import *
from xpir.dialects.pd_op.conv import *
from xpir.dialects.pd_op.creation import *
from xpir.dialects.pd_op.indexing import *
from xpir.dialects.pd_op.interpolate import *
from xpir.dialects.pd_op.io import *
from xpir.dialects.pd_op.linalg import *
from xpir.dialects.pd_op.manipulation import *
from xpir.dialects.pd_op.norm import *
from xpir.dialects.pd_op.pool import *
from xpir.dialects.pd_op.reduction import *
from xpir.dialects.pd_op.unary import *
