import pytest

from tests.web.running import TRUTH, Page, write_texts
from ucpof.web.workspace import Settings


@pytest.fixture(scope="session")
def settings(tiny_config):
    overrides = {"name": tiny_config.embedder.name, "device": "cpu", "finetune": False}
    return Settings("fast", {f"embedder.{key}": value for key, value in overrides.items()})


@pytest.fixture
def serve(tmp_path, settings):
    """Serves the folder `tickets`, with a file of these texts, or with none."""
    pages = []

    def serve(texts=TRUTH, port=0, settings=settings, overrides=()):
        settings = Settings(settings.preset, {**settings.overrides, **dict(overrides)})
        file = texts and write_texts(tmp_path / "export.csv", texts)
        pages.append(Page(tmp_path / "tickets", file, settings, port))
        return pages[-1]

    yield serve
    for page in pages:
        page.stop()


@pytest.fixture
def ui(serve):
    return serve().start()
