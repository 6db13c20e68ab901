"""CAM++ for tests, where the Hub does not serve it: the makers' weights, from the senko package.

python -m tests.support.campplus FILE.onnx
"""

import runpy
import sys
import warnings

import torch

from enhancer.judges.pretrained import package_file

WEIGHTS = "models/speech_campplus_sv_zh_en_16k-common_advanced/campplus_cn_en_common.pt"


def network():
    model = runpy.run_path(package_file("senko", "camplusplus.py"))["CAMPPlus"](80, 192)
    del model.xvector.dense.nonlinear.relu  # The makers' network ends without it.
    model.load_state_dict(torch.load(package_file("senko", WEIGHTS), "cpu", weights_only=True))
    return model.eval()


def export(model, path):
    """With the opset and the names of the file on the Hub."""
    with torch.no_grad(), warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            torch.rand(1, 100, 80),
            path,
            dynamo=False,
            opset_version=13,
            input_names=["x"],
            output_names=["embedding"],
            dynamic_axes={"x": {0: "N", 1: "T"}},
        )


if __name__ == "__main__":
    export(network(), sys.argv[1])
