import numpy as np
import pytest
from support import run

PROGRAM = """blocks {
  vars { name: "x" need_check_feed: true
         type { lod_tensor { tensor { data_type: FP32 dims: [1, 1, 4] } } } }
  vars { name: "size" need_check_feed: true
         type { lod_tensor { tensor { data_type: INT32 dims: [1] } } } }
  ops {
    type: "linear_interp_v2"
    inputs { parameter: "X" arguments: "x" } inputs { parameter: "OutSize" arguments: "size" }
    outputs { parameter: "Out" arguments: "y" }
    attrs { name: "align_corners" type: BOOLEAN b: false }
    attrs { name: "align_mode" type: INT i: 0 }
  }
  ops { type: "fetch" inputs { parameter: "X" arguments: "y" } }
}"""


@pytest.mark.parametrize(("size", "expected"), [(1, [1]), (2, [1.5, 6])])
def test_a_lone_pixel_is_the_first_even_when_the_size_is_computed(size, expected):
    (y,) = run(PROGRAM, x=np.float32([[[1, 2, 4, 8]]]), size=[size])
    assert y.ravel().tolist() == expected
