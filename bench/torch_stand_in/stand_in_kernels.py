"""Import this on the stand-in device, for the kernels that it cannot run. Convolutions then take no workspace."""

import os
import warnings
from typing import Any

import torch


def _like_meta(operator: Any) -> Any:
    def kernel(*arguments: Any) -> Any:
        metas = [argument.to("meta") if isinstance(argument, torch.Tensor) else argument for argument in arguments]
        image = arguments[0]
        last = image.ndim == 4 and not image.is_contiguous() and image.is_contiguous(memory_format=torch.channels_last)

        def on_device(meta: torch.Tensor) -> torch.Tensor:
            layout = torch.channels_last if last and meta.ndim == 4 else torch.contiguous_format
            return torch.empty(meta.shape, dtype=meta.dtype, device="cuda", memory_format=layout)

        return torch.utils._pytree.tree_map_only(torch.Tensor, on_device, operator(*metas))

    return kernel


if "LD_PRELOAD" in os.environ:
    os.environ["TRANSFORMERS_DISABLE_TORCH_CHECK"] = "1"  # such checks read values that no kernel has computed
    torch.cuda._raw_device_count_nvml = lambda: -1
    torch.Tensor.prod = torch.Tensor.sum  # prod is compiled at run time, and sum has the same output
    torch.backends.cudnn.enabled = False
    warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
    _library = torch.library.Library("aten", "IMPL")
    _library.impl("convolution", _like_meta(torch.ops.aten.convolution), "CUDA")
    _library.impl("convolution_backward", _like_meta(torch.ops.aten.convolution_backward), "CUDA")
