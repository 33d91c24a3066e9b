"""Choosing a device, a precision and a preset, on made-up hardware."""

import pytest
import torch
from transformers import AutoModelForCausalLM

from ucpof import Config
from ucpof.errors import BackendError
from ucpof.llm.backends.local.loading import load_model
from ucpof.system import devices


@pytest.fixture(autouse=True)
def _every_device_starts(monkeypatch):
    ones = torch.ones
    monkeypatch.setattr(torch, "ones", lambda *shape, device=None, **options: ones(*shape, **options))


@pytest.mark.parametrize(
    ("gpus", "mps", "expected"), [(1, True, "cuda"), (0, True, "mps"), (0, False, "cpu")]
)
def test_the_device_follows_the_hardware(monkeypatch, gpus, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert devices.choose_device("auto").type == expected
    with pytest.raises(BackendError, match="'cuda:3' is not available"):
        devices.choose_device("cuda:3")


@pytest.mark.parametrize(
    ("modern", "on_cpu", "on_cuda"), [(True, "bfloat16", "bfloat16"), (False, "float32", "float16")]
)
def test_the_precision_follows_the_hardware(monkeypatch, modern, on_cpu, on_cuda):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: modern)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8 if modern else 7, 0))
    assert devices.choose_precision(torch.device("cpu")) == on_cpu
    assert devices.choose_precision(torch.device("cuda")) == on_cuda


def test_a_card_that_is_counted_and_does_not_start_is_passed_over(monkeypatch, caplog):
    def old_driver(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", old_driver)
    assert [devices.choose_device("auto").type for _ in range(2)] == ["cpu", "cpu"]
    assert caplog.text.count("driver on your system is too old") == 1
    with pytest.raises(BackendError, match=r"too old.*set model\.device to cpu"):
        devices.choose_device("cuda")


@pytest.mark.parametrize(
    ("device", "macos", "model", "precision"),
    [
        ("mps", 14, "gemma3", "bfloat16"),
        ("mps", 13, "gemma3", "float32"),
        ("mps", 13, "llama", "float16"),
        ("cuda", 0, "gemma2", "float32"),
    ],
)
def test_float16_is_not_chosen_where_it_overflows(monkeypatch, device, macos, model, precision):
    monkeypatch.setattr(torch.backends.mps, "is_macos_or_newer", lambda major, _: macos >= major)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert devices.choose_precision(torch.device(device), model) == precision


@pytest.mark.parametrize(
    ("overrides", "preset"),
    [
        ({}, "gpu"),
        ({"model.device": "cpu"}, "fast"),
        ({"model.device": "cuda:1"}, "cpu-large"),
        ({"model.precision": "float32"}, "cpu-large"),
    ],
)
def test_the_automatic_preset_fits_where_the_model_is_to_run(monkeypatch, overrides, preset):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: ((8 if device.index else 24) * 2**30, 0))
    assert Config.load(None, overrides) == Config.load(preset, overrides)


@pytest.mark.parametrize(
    ("device", "target", "attention"), [("cuda:1", "cuda:1", None), ("mps", "None", "eager")]
)
def test_weights_go_straight_to_cuda_but_to_mps_by_way_of_the_cpu(
    monkeypatch, served_model, device, target, attention
):
    asked = {}

    def load(_, **options):
        asked.update(options)
        return torch.nn.Identity(), {"missing_keys": []}

    monkeypatch.setattr(AutoModelForCausalLM, "from_pretrained", load)
    load_model(served_model.name, torch.device(device), "float32")
    assert (str(asked["device_map"]), asked["attn_implementation"]) == (target, attention)
