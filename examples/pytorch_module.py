"""Compiles a PyTorch module through torch-mlir. It needs `pip install torch torch-mlir`."""

import tempfile
from pathlib import Path

import numpy as np
import torch
from torch_mlir import fx

import lowerline


def compiled(module, *examples, dynamic_shapes=None, **options):
    """A session for a module, by way of `torch.export` and linalg on tensors."""
    program = torch.export.export(module.eval(), examples, dynamic_shapes=dynamic_shapes)
    ir = fx.export_and_import(program, output_type="linalg-on-tensors")
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "model.mlir")).write_text(str(ir))
        return lowerline.InferenceSession(path, **options)


if __name__ == "__main__":
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128, batch_first=True)
    x = torch.randn(2, 10, 64)
    session = compiled(layer, x)
    (y,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    print("largest difference from PyTorch:", np.abs(y - layer(x).detach().numpy()).max())
