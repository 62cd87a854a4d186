"""Where ONNX Runtime runs a graph: from `--device` to its execution providers and their options."""

import hashlib
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from pointwright.errors import UsageError
from pointwright.learn.portable.signature import Sizes
from pointwright.threads import pool_size

Provider = tuple[str, dict[str, str]]
"""A name and its options."""

CPU = "CPUExecutionProvider"
# TF32 keeps 10 bits of a product's factors, and some of those are coordinates.
CUDA: Provider = "CUDAExecutionProvider", {"use_tf32": "0"}
# The older format, and the Neural Engine, would compute everything in 16 bits.
CORE_ML: Provider = (
    "CoreMLExecutionProvider",
    {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"},
)
TENSORRT = "TensorrtExecutionProvider"
PROVIDER_OF = {"cpu": CPU, "cuda": CUDA[0], "mps": CORE_ML[0], "tensorrt": TENSORRT}
_FATAL_ONLY = 4


class TensorRt(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The settings of `--device tensorrt:workspace=3,cache=DIR,points=N`."""

    workspace: float = Field(default=3, gt=0, le=1024)
    """GiB."""
    cache: Path | None = None
    points: int | None = Field(default=None, gt=0, lt=2**31)
    """The most that an engine takes. A larger input has a larger engine built."""

    def most(self, sizes: Mapping[str, Sizes]) -> int:
        return self.points or max(size.most for size in sizes.values())

    def provider(
        self, content: bytes, shapes: Mapping[str, Sequence[int | str]], sizes: Mapping[str, Sizes]
    ) -> Provider:
        """The provider for a graph with inputs of these shapes.

        Its FP16 and INT8 switches stay off: TensorRT then keeps to the types in the graph, where
        with them it would be free to lower the precision of coordinates.
        """
        most = self.most(sizes)
        ranges = {
            name: (size.fewest, max(min(size.usual, most), size.fewest), max(most, size.fewest))
            for name, size in sizes.items()
        }

        def profile(end: int) -> str:
            return ",".join(
                name + ":" + "x".join(str(ranges[d][end] if d in ranges else d) for d in shape)
                for name, shape in shapes.items()
            )

        # ONNX Runtime would take a cached engine for any graph with the same names.
        engines = self._folder() / f"{hashlib.sha256(content).hexdigest()[:16]}-{most}"
        engines.mkdir(parents=True, exist_ok=True)
        os.environ.setdefault("NVIDIA_TF32_OVERRIDE", "0")  # This provider has no option for it.
        return TENSORRT, {
            "trt_profile_min_shapes": profile(0),
            "trt_profile_opt_shapes": profile(1),
            "trt_profile_max_shapes": profile(2),
            "trt_max_workspace_size": str(int(self.workspace * 2**30)),
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(engines),
        }

    def _folder(self) -> Path:
        from platformdirs import user_cache_path

        if self.cache is None:
            return user_cache_path("pointwright") / "tensorrt"
        return self.cache.expanduser()


def parse_device(device: str) -> tuple[str, TensorRt]:
    """A device's name, and the settings that may follow `tensorrt`."""
    name, _, settings = device.partition(":")
    if name not in ("auto", *PROVIDER_OF) or (settings and name != "tensorrt"):
        raise UsageError(f"--device must be one of auto, {', '.join(PROVIDER_OF)}, not {device!r}")
    pairs = (setting.partition("=") for setting in settings.split(",") if setting.strip())
    try:
        return name, TensorRt.model_validate({k.strip(): v.strip() or [] for k, _, v in pairs})
    except ValidationError as error:
        raise UsageError(
            f"--device {device}: `{error.errors()[0]['loc'][0]}` is wrong; the settings are as in "
            "tensorrt:workspace=3,cache=engines,points=250000"
        ) from error


def start_session(
    content: bytes, providers: Sequence[Provider], *, optimise: bool = True, integers: bool = False
) -> Any:
    """An `InferenceSession` that raises its errors, and leaves the cores free between calls."""
    import onnxruntime

    if CUDA in providers:
        with redirect_stdout(sys.stderr):  # It finds CUDA's libraries where pip has put them.
            onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = pool_size() if optimise else 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.dynamic_block_base", "4")  # Evens out the threads.
    # A memory plan holds for one set of shapes, and hardly two tiles have the same.
    options.enable_mem_pattern = False
    if integers:  # Joined with its bias first, a quantised product would be done in floats.
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", "MatMulAddFusion"
        )
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
    session.disable_fallback()
    return session


def one_line(error: Exception) -> str:
    """The end of ONNX Runtime's message, which opens with its own source's location."""
    return " ".join(str(error).split())[-160:]
