"""oneDNN changes how a linear layer is computed, and not what."""

import pytest
import torch

from ucpof.system import onednn


@pytest.mark.parametrize("shape", [(5,), (1, 5), (8, 5), (3, 7, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_layer_gives_the_same_values_and_follows_its_weights(shape, bias, monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("torch has no oneDNN here")
    monkeypatch.setattr(onednn, "_is_quicker", lambda _: True)
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(5, 4, bias=bias), torch.randn(shape)
    with torch.no_grad():
        for _ in range(2):
            with onednn.quick_linear_layers(inputs.device):
                found = layer(inputs)
            torch.testing.assert_close(found, layer(inputs))
            layer.weight += 1
