import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from retrieval import Embedder, Index, RetrievalError, openmp


def filled(vectors):
    index = Index(vectors.shape[1])
    index.add(vectors)
    return index


@given(st.integers(0, 1000), st.integers(0, 30), st.sets(st.integers(0, 25)))
def test_search_equals_sorting_by_cosine_with_exclusions_and_any_k(seed, k, exclude):
    query, *rows = np.random.default_rng(seed).normal(size=(21, 6))
    cosines = [row @ query / np.linalg.norm(row) / np.linalg.norm(query) for row in rows]
    expected = [at for at in np.argsort(cosines)[::-1] if at not in exclude][:k]
    hits = filled(np.array(rows)).search(query, k, exclude=exclude)
    assert [hit.position for hit in hits] == expected
    assert [hit.similarity for hit in hits] == pytest.approx([cosines[at] for at in expected], abs=1e-5)


@pytest.mark.parametrize("count", [0, 5])
def test_a_saved_index_loads_and_finds_the_same(tmp_path, count):
    index = filled(np.eye(5)[:count])
    index.save(tmp_path / "índex")
    loaded = Index.load(tmp_path / "índex")
    assert len(loaded) == count
    assert loaded.search([1, 2, 3, 4, 5], 9) == index.search([1, 2, 3, 4, 5], 9)


def test_a_pickle_is_not_loaded_as_an_index(tmp_path):
    np.save(tmp_path / "index.npy", np.array([[{}]]), allow_pickle=True)
    with pytest.raises(RetrievalError, match="not a readable index"):
        Index.load(tmp_path / "index.npy")


@pytest.mark.parametrize(("vectors", "cause"), [([[1, 2]], "rows of 3"), ([[1, np.nan, 0]], "NaN")])
def test_bad_vectors_are_refused(vectors, cause):
    with pytest.raises(RetrievalError, match=cause):
        Index(3).add(vectors)


def test_the_embedder_gives_unit_vectors_and_says_what_it_cuts(tiny_config):
    embedder, long = Embedder(tiny_config.embedder.name), "my parcel " * 100
    vectors = embedder.embed(["my parcel", long, long + "refund"])
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1)
    assert vectors[1] == pytest.approx(vectors[2], abs=1e-6)
    assert embedder.truncates(["my parcel", long]) == [False, True]
    assert embedder.embed([]).shape == (0, 64)


def test_on_macos_torch_loads_before_faiss_which_gets_one_thread(monkeypatch):
    steps = []
    faiss = SimpleNamespace(omp_set_num_threads=steps.append)
    monkeypatch.setattr(openmp, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(openmp, "os", SimpleNamespace(environ={}))
    monkeypatch.setattr(openmp, "import_module", lambda name: steps.append(name) or faiss)
    openmp.import_faiss()
    assert steps == ["torch", "faiss", 1]
    assert openmp.os.environ == {"KMP_DUPLICATE_LIB_OK": "TRUE"}


def test_threads_can_share_an_embedder(tiny_config):
    embedder, results = Embedder(tiny_config.embedder.name), []

    def use():
        results.extend((embedder.truncates(["a " * 99]), embedder.embed(["a"]).shape) for _ in range(10))

    threads = [threading.Thread(target=use) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == [([True], (1, 64))] * 40


def test_the_package_works_without_ucpof():
    script = "import sys, retrieval; retrieval.Index(2).add([[1, 0]]); print('ucpof' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("noise", [0.5, 50])
def test_a_large_index_finds_nearly_all_neighbors_whether_or_not_the_vectors_cluster(noise, tmp_path):
    generator = np.random.default_rng(0)
    vectors = generator.normal(size=(300, 16))[generator.integers(300, size=52_100)]
    vectors += noise * generator.normal(size=vectors.shape)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, stored = vectors[:100], vectors[100:]
    index = Index(16)
    for part in np.split(stored, [49_000, 51_000]):  # Exact, then clustered, then added to the clusters.
        index.add(part)
    assert index._index.nprobe < index._index.nlist / 2
    found = [{hit.position for hit in index.search(query, 8)} for query in queries]
    exact = np.argpartition(-queries @ stored.T, 8)[:, :8]
    assert np.mean([len(hits & set(row)) / 8 for hits, row in zip(found, exact, strict=True)]) >= 0.95
    assert sorted(hit.position for hit in index.search(queries[0], 60_000)) == list(range(52_000))
    index.save(tmp_path / "index.npy")
    assert np.allclose(np.load(tmp_path / "index.npy"), stored, atol=1e-6)
