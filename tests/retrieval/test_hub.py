"""Downloads from a model hub on loopback."""

import json
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from retrieval.hub import locate

SERVED, STALE = "a" * 40, "b" * 40


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves `files` from one commit. Its API says that main is `main`."""

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            pages = {
                "/api/models/some/model/revision/main": {"id": "some/model", "sha": server.main},
                f"/api/models/some/model/revision/{SERVED}": {
                    "id": "some/model",
                    "sha": SERVED,
                    "siblings": [{"rfilename": name} for name in server.files],
                },
                f"/api/models/some/model/tree/{SERVED}": [
                    {"type": "file", "path": name, "size": 2, "oid": name} for name in server.files
                ],
            } | {f"/some/model/resolve/{at}/{name}": {} for name in server.files for at in ("main", SERVED)}
            body = json.dumps(pages.get(path)).encode()
            self.send_response(200 if path in pages else 404)
            self.send_header("X-Repo-Commit", SERVED)
            self.send_header("X-Error-Code", "" if path in pages else "EntryNotFound")
            self.send_header("ETag", sha1(path.split("/", 5)[-1].encode()).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("main", "settings"), [(STALE, "config.json"), (SERVED, "modules.json")])
def test_a_model_downloads_from_a_stale_mirror_and_without_a_config_file(hub, main, settings):
    hub.main, hub.files = main, {settings, "model.safetensors"}
    folder, commit = locate("some/model", None)
    assert ({file.name for file in folder.iterdir()}, commit) == (hub.files, SERVED)


@pytest.mark.parametrize(
    ("needed", "spare"),
    [
        ({"model.safetensors", "2_Dense/pytorch_model.bin"}, {"pytorch_model.bin"}),
        ({"pytorch_model.bin", "2_Dense/model.safetensors"}, {"2_Dense/pytorch_model.bin"}),
        ({"pytorch_model.bin", "2_Dense/pytorch_model.bin"}, {"training_args.bin"}),
    ],
)
def test_each_module_gets_its_weights_in_one_format_also_after_a_partial_download(
    hub, monkeypatch, needed, spare
):
    needed = needed | {"config.json", "1_Pooling/config.json", "2_Dense/config.json"}
    hub.main, hub.files = SERVED, needed | spare
    folder, _ = locate("some/model", None)
    next(folder.rglob("*.bin")).unlink()
    assert locate("some/model", SERVED) == (folder, SERVED)
    assert {file.relative_to(folder).as_posix() for file in folder.rglob("*.*")} == needed
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate("some/model", SERVED) == (folder, SERVED)
