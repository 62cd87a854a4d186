"""Loading ONNX Runtime, choosing its execution providers for a device, and starting sessions."""

import hashlib
import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from pointwright.errors import PointwrightError, UsageError
from pointwright.extras import require_extra
from pointwright.learn.onnx.signature import DimRange
from pointwright.runtime.threads import get_pool_size

Provider = tuple[str, dict[str, str]]
"""The name of an execution provider, and its options."""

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
_environment_lock = threading.RLock()


def import_onnxruntime() -> Any:
    """Import ONNX Runtime with its telemetry off, and return the module.

    Its wheels report their use to Microsoft unless ORT_DISABLE_TELEMETRY is set. They read the
    variable once, during the import, and keep the answer for the life of the process.
    """
    require_extra("onnx")
    return _import_without_telemetry()


@cache
def _import_without_telemetry() -> Any:
    with _default_variable("ORT_DISABLE_TELEMETRY", "1"):
        import onnxruntime
    return onnxruntime


def disable_tf32() -> AbstractContextManager[None]:
    """Return a context in which TensorRT does not use TF32. Its provider has no option for that.

    TensorRT refuses an engine that was built under another setting, and may build one in any call.
    So both the start of a session and each of its runs need this context.
    """
    return _default_variable("NVIDIA_TF32_OVERRIDE", "0")


@contextmanager
def _default_variable(name: str, value: str) -> Iterator[None]:
    """Set an environment variable inside the context only, unless the user has set it."""
    with _environment_lock:  # One thread must not remove the variable while another needs it.
        if name in os.environ:
            yield
            return
        os.environ[name] = value
        try:
            yield
        finally:
            os.environ.pop(name, None)


class TensorRtSettings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """The settings of `device="tensorrt:workspace=3,cache=DIR,points=N"`."""

    workspace: float = Field(default=3, gt=0, le=1024)
    """The scratch memory that TensorRT may use, in GiB."""
    cache: Path | None = None
    points: int | None = Field(default=None, gt=0, lt=2**31)
    """The most points that an engine takes. For a larger input, a larger engine is built."""

    def get_most_points(self, sizes: Mapping[str, DimRange]) -> int:
        """Return the largest number of points that the engine is built for."""
        return self.points or max(size.most for size in sizes.values())

    def make_provider(
        self,
        content: bytes,
        shapes: Mapping[str, Sequence[int | str]],
        sizes: Mapping[str, DimRange],
    ) -> Provider:
        """Return the TensorRT provider for a graph with inputs of these shapes, or of any if none.

        Its FP16 and INT8 switches stay off, so that TensorRT keeps the types in the graph. With
        them, it would be free to lower the precision of coordinates.
        """
        most = self.get_most_points(sizes)
        ranges = {
            name: (size.fewest, max(min(size.usual, most), size.fewest), max(most, size.fewest))
            for name, size in sizes.items()
        }

        def format_profile(end: int) -> str:
            return ",".join(
                name + ":" + "x".join(str(ranges[d][end] if d in ranges else d) for d in shape)
                for name, shape in shapes.items()
            )

        # ONNX Runtime would take a cached engine for any graph with the same names.
        engines = self._find_cache_folder() / f"{hashlib.sha256(content).hexdigest()[:16]}-{most}"
        engines.mkdir(parents=True, exist_ok=True)
        ends = enumerate(["min", "opt", "max"] if shapes else [])
        return TENSORRT, {
            **{f"trt_profile_{name}_shapes": format_profile(end) for end, name in ends},
            "trt_max_workspace_size": str(int(self.workspace * 2**30)),
            "trt_engine_cache_enable": "True",
            "trt_engine_cache_path": str(engines),
        }

    def _find_cache_folder(self) -> Path:
        from platformdirs import user_cache_path

        if self.cache is None:
            return user_cache_path("pointwright") / "tensorrt"
        return self.cache.expanduser()


def parse_device(device: str) -> tuple[str, TensorRtSettings]:
    """Return a device's name, and the settings that may follow `tensorrt:`."""
    name, _, settings = device.partition(":")
    if name not in ("auto", *PROVIDER_OF) or (settings and name != "tensorrt"):
        raise UsageError(f"`device=` must be one of auto, {', '.join(PROVIDER_OF)}, not {device!r}")
    pairs = (setting.partition("=") for setting in settings.split(",") if setting.strip())
    try:
        return name, TensorRtSettings.model_validate(
            {k.strip(): v.strip() or [] for k, _, v in pairs}
        )
    except ValidationError as error:
        setting = error.errors()[0]["loc"][0]
        raise UsageError(
            f'`device="{device}"`: `{setting}` is wrong; the settings are as in '
            "tensorrt:workspace=3,cache=engines,points=250000"
        ) from error


def check_device(device: str) -> tuple[str, TensorRtSettings]:
    """Return the result of `parse_device`, or refuse a device whose provider is not installed."""
    name, settings = parse_device(device)
    if name != "auto" and PROVIDER_OF[name] not in list_providers():
        remedy = "it needs macOS" if name == "mps" else "it is part of onnxruntime-gpu"
        raise PointwrightError(
            f'`device="{name}"` was asked for, but this ONNX Runtime has no '
            f"{PROVIDER_OF[name]}; {remedy}"
        )
    return name, settings


def list_providers() -> list[str]:
    """Return the providers in this build of ONNX Runtime, including those that would not start."""
    return list(import_onnxruntime().get_available_providers())


def start_session(
    content: bytes, providers: Sequence[Provider], *, optimise: bool = True, integers: bool = False
) -> Any:
    """Return an `InferenceSession` with no fallback provider, whose threads rest between calls.

    Set `integers` for a quantised graph. Clear `optimise` if the session will not be run.
    """
    onnxruntime = import_onnxruntime()
    if CUDA in providers:
        with redirect_stdout(sys.stderr):  # It finds CUDA's libraries where pip has put them.
            onnxruntime.preload_dlls()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = get_pool_size() if optimise else 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.dynamic_block_base", "4")  # Evens out the threads.
    # A memory plan holds for one set of shapes, and hardly two tiles have the same.
    options.enable_mem_pattern = False
    if integers:  # A quantised product that is first fused with its bias would run in floats.
        options.add_session_config_entry(
            "optimization.disable_specified_optimizers", "MatMulAddFusion"
        )
    if not optimise:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(content, options, providers, enable_fallback=False)
    session.disable_fallback()
    return session


def summarise_error(error: Exception) -> str:
    """Return the end of an ONNX Runtime error as one line. Its start is only a source location."""
    return " ".join(str(error).split())[-160:]
