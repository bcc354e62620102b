import pytest
import torch

from unswayed import hardware


@pytest.mark.parametrize(
    ("flags", "dtype", "saturates"),
    [
        ("sse2 avx2", torch.float32, True),
        ("sse2 avx_vnni", torch.float32, False),
        ("sse2 avx512_vnni", torch.float32, False),
        ("sse2 avx512_vnni avx512_bf16", torch.bfloat16, False),
        ("sse2 amx_int8 amx_bf16", torch.bfloat16, False),
        ("neon", torch.float32, False),
    ],
)
def test_precision_follows_the_processor(flags, dtype, saturates, monkeypatch):
    capabilities = {"avx512_bf16": False} | dict.fromkeys(flags.split(), True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert hardware.fast_dtype(torch.device("cpu")) == dtype
    assert hardware.int8_sums_saturate() == saturates
    assert hardware.fast_dtype(torch.device("mps")) == torch.float32


@pytest.mark.skipif("sse2" not in torch.cpu.get_capabilities(), reason="needs x86")
def test_torch_knows_the_flags_by_these_names():
    assert {"avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16"} <= set(torch.cpu.get_capabilities())
