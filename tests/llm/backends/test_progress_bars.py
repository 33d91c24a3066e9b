"""A library draws no progress bars, and leaves its host's as they were."""

import huggingface_hub
import pytest
from tqdm import tqdm
from transformers import AutoModelForCausalLM
from transformers.utils import logging

from retrieval import Embedder
from retrieval.hub import locate
from ucpof.llm.backends.local.engine import LocalEngine


def test_loading_draws_no_bar_and_leaves_the_bars_of_others_on(tiny_config, monkeypatch, capsys):
    monkeypatch.setattr(logging, "_tqdm_active", True)
    capsys.readouterr()
    LocalEngine(tiny_config.model)
    Embedder(tiny_config.embedder.name, device="cpu")
    assert capsys.readouterr() == ("", "")
    AutoModelForCausalLM.from_pretrained(tiny_config.model.name)
    assert "Loading weights" in capsys.readouterr().err


@pytest.mark.parametrize(("disabled", "drawn"), [(None, False), (False, True)])
def test_a_download_draws_a_bar_only_on_request(monkeypatch, tmp_path, capsys, disabled, drawn):
    def download(*_, tqdm_class, **__):
        list((tqdm_class or tqdm)(range(2), desc="Fetching", disable=False))
        return tmp_path

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_PROGRESS_BARS", disabled)
    locate("some/model", None, weights=False)
    assert ("Fetching" in capsys.readouterr().err) == drawn
