"""A network in an ONNX file, run by ONNX Runtime."""

import os
from collections.abc import Sequence

import numpy as np

from sessvar_cli.arrays import Array
from sessvar_cli.errors import UserError, require


class OnnxNetwork:
    """One input and one embedding. Threads may share it, and each call uses one core. ValueError says what is wrong."""

    def __init__(self, content: bytes, output: str | None = None, device: str = "cpu") -> None:
        require("onnxruntime", "pretrained")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        # Weights in a second file would escape the key, and a packed model.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        kind, _, number = device.partition(":")
        provider = {"cpu": "CPU", "cuda": "CUDA", "mps": "CoreML"}[kind] + "ExecutionProvider"
        if provider not in onnxruntime.get_available_providers():
            raise UserError(f"ONNX Runtime cannot use '{device}' here. Install a build for it, or use --device cpu.")
        try:
            providers = [(provider, {"device_id": number} if number else {})]
            self._session = onnxruntime.InferenceSession(content, options, providers)
        except Exception as error:  # ONNX Runtime's errors have no base of their own
            raise ValueError(
                f"it is not an ONNX network with its weights in the one file ({_reason(error)})"
            ) from error
        inputs = self._session.get_inputs()
        if len(inputs) != 1 or inputs[0].type != "tensor(float)":
            described = " and ".join(f"{one.name} ({one.type})" for one in inputs)
            raise ValueError(f"it takes {described or 'nothing'}, not one input of float32")
        self.input: str = inputs[0].name
        self.shape: list[int | str | None] = inputs[0].shape
        self._outputs = {one.name: one.shape for one in self._session.get_outputs()}
        self._chosen = [output] if output else list(self._outputs)

    def takes(self, shape: Sequence[int | str]) -> bool:
        """Whether a batch of one input of this shape fits. A word stands for a size that must be free."""
        wanted = [1, *shape]
        fixed = [(own, size) for own, size in zip(self.shape, wanted, strict=False) if isinstance(own, int)]
        return len(self.shape) == len(wanted) and all(own == size for own, size in fixed)

    def __call__(self, values: Array) -> Array:
        """The embedding (R,) of one input."""
        if len(self._chosen) > 1 or self._chosen[0] not in self._outputs:
            described = " and ".join(f"{name} {shape}" for name, shape in self._outputs.items())
            raise ValueError(f"it gives {described}. Name the embedding in pretrained.output")
        try:
            (output,) = self._session.run(self._chosen, {self.input: np.ascontiguousarray(values[None], np.float32)})
        except Exception as error:
            raise ValueError(f"the network failed ({_reason(error)})") from error
        if np.squeeze(output).ndim != 1:
            raise ValueError(f"the network gives an array of shape {np.shape(output)}, not one vector")
        if not np.isfinite(output).all():
            raise ValueError("the network gives values that are not finite")
        return output.ravel()


def _reason(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rpartition(" : ")[2].rstrip(".")[-200:]
