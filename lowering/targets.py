from dataclasses import dataclass
from typing import Literal

from xdsl.dialects.builtin import ModuleOp

from xpir.errors import XpirError, needing_extra
from xpir.passes.core.base import Parameters, Pass


@dataclass(frozen=True)
class LegalizePass(Pass):
    """Rewrites the program as saving it in the `target` format does, into ops that format has."""

    name = "legalize"

    target: Literal["json", "pdmodel", "onnx"]
    paddle_version: str | None = None
    opset: int | None = None

    def run(self, module: ModuleOp, parameters: Parameters) -> None:
        # Each target brings many rules, so only the one that is asked for is imported.
        from xpir.lowering.legalize import legalize

        for option, owner in (("paddle_version", "json"), ("opset", "onnx")):
            if getattr(self, option) is not None and self.target != owner:
                raise XpirError(f"legalize: '{option}' is for target={owner}; leave it out")
        match self.target:
            case "json":
                from xpir.lowering.pir.target import JsonTarget

                target = JsonTarget(self.paddle_version)
            case "pdmodel":
                from xpir.lowering.legacy.target import PdmodelTarget

                target = PdmodelTarget()
            case "onnx":
                with needing_extra("onnx", "ONNX export"):
                    from xpir.lowering.onnx.target import OnnxTarget

                target = OnnxTarget(self.opset)
        legalize(module, parameters, target)
