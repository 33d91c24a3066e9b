"""The embeddings that `suggest` keeps on disk."""

import asyncio
import os
import zlib

import numpy as np
import pytest

from ucpof.model import cache
from ucpof.model.embedder import Embedded
from ucpof.system.progress import quiet

TEXTS = [f"text {n}" for n in range(1200)]


class Counting:
    def __init__(self, weights=0):
        self.weights, self.texts = weights, []

    def row(self, text):
        return np.random.default_rng([self.weights, zlib.crc32(text.encode())]).normal(size=96)

    async def embed(self, texts):
        return [Embedded(*np.split(self.row(text), [64])) for text in texts]

    async def embed_all(self, texts, progress, leading):
        self.texts += texts
        return await self.embed(texts)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("UCPOF_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


async def embedded_anew(texts=TEXTS, identity="one", weights=0):
    """Also checks the vectors, wherever they came from."""
    embedder = Counting(weights)
    found = np.hstack(await cache.embed_cached(texts, embedder, identity, quiet))
    assert np.array_equal(found, np.array([embedder.row(text) for text in texts], np.float16))
    return len(embedder.texts)


async def test_a_text_is_embedded_once_for_each_embedder():
    assert [await embedded_anew(texts) for texts in (TEXTS[:700], TEXTS, TEXTS[::-1])] == [700, 500, 0]
    assert [await embedded_anew(identity="two"), await embedded_anew(weights=1)] == [1200, 1200]


async def test_the_oldest_rows_make_room(monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    await embedded_anew()
    assert cache.cache_file().stat().st_size < 400_000
    assert [await embedded_anew(TEXTS[-100:]), await embedded_anew(TEXTS[:100])] == [0, 100]


@pytest.mark.parametrize("seed", range(6))
async def test_damage_costs_only_time(seed):
    await embedded_anew()
    content, generator = np.fromfile(cache.cache_file(), np.uint8), np.random.default_rng(seed)
    content[generator.integers(len(content) if seed % 2 else 200, size=30)] ^= 0x55
    content[: len(content) // 2 if seed == 5 else None].tofile(cache.cache_file())
    assert await embedded_anew() > 0
    await embedded_anew()
    assert await embedded_anew() == 0


async def test_several_runs_share_the_file(caplog):
    await asyncio.gather(*(embedded_anew(TEXTS[start::2]) for start in (0, 1, 0, 1)))
    assert (await embedded_anew(), caplog.text) == (0, "")


async def test_it_works_where_no_cache_can_be_written_or_none_is_wanted(folder, caplog, monkeypatch):
    folder.write_text("A file is in the way.")
    assert await embedded_anew() == 1200
    monkeypatch.setenv("UCPOF_CACHE", "")
    assert await embedded_anew() == 1200
    assert caplog.text.count("Set UCPOF_CACHE") == 1


async def test_a_forgotten_text_leaves_no_byte_under_any_embedder():
    cache.forget(["Before there is a cache"])
    assert not cache.cache_file().exists()
    for weights in (0, 1):
        await embedded_anew(weights=weights)
    await cache.embed_cached(["a passage"], Counting(), "one", quiet, ["A long text, with a passage."])
    rows = [Counting(0).row("text 7"), Counting(1).row("text 7"), Counting().row("a passage")]

    def stored():
        return [row.astype("<f2").tobytes() in cache.cache_file().read_bytes() for row in rows]

    assert stored() == [True] * 3
    cache.forget(["Text  7!", "A long text, with a passage."])
    assert stored() == [False] * 3
    assert await embedded_anew() == 1


@pytest.mark.skipif(os.name != "posix", reason="Windows has no such modes")
async def test_only_the_user_can_read_it_even_in_a_folder_that_others_can(folder):
    folder.mkdir(0o755)
    (folder / "embeddings-1.sqlite").write_text("From an earlier release.")
    await embedded_anew()
    assert [file.stat().st_mode & 0o777 for file in folder.iterdir()] == [0o600]
