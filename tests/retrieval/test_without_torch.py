"""On macOS, FAISS needs torch to be loaded first, and an export must not load it."""

from types import SimpleNamespace

import numpy as np
import pytest

from retrieval import Index, openmp


def test_on_macos_a_process_without_torch_finds_what_faiss_finds_and_imports_neither(monkeypatch, tmp_path):
    vectors, reference = np.random.default_rng(0).normal(size=(60, 8)), Index(8)
    reference.add(vectors)
    expected = reference.search(vectors[7], 5, exclude=[7])
    monkeypatch.setattr(openmp, "sys", SimpleNamespace(platform="darwin", modules={}))
    monkeypatch.setattr(openmp, "import_module", None)
    index = Index(8)
    for part in np.split(vectors, [1, 2, 40]):
        index.add(part)
    index.save(tmp_path / "index.npy")
    for each in index, Index.load(tmp_path / "index.npy"):
        hits = each.search(vectors[7], 5, exclude=[7])
        assert (len(each), [hit.position for hit in hits]) == (60, [hit.position for hit in expected])
        assert [hit.similarity for hit in hits] == pytest.approx([hit.similarity for hit in expected])
