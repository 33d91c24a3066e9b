"""Another model behind the same address is noticed, on opening and after a restart."""

import pytest

from tests.llm.backends.servers.apis import OpenAi, Vllm
from tests.llm.backends.servers.test_bad_replies import replaced
from tests.llm.backends.test_contract import ask
from ucpof import Classifier
from ucpof.cli import main
from ucpof.errors import BackendError


async def classify(folder, url, **settings):
    overrides = {f"model.{key}": value for key, value in (settings | {"url": url}).items()}
    async with Classifier.load(folder, overrides) as classifier:
        return await classifier.classify("my parcel is late")


async def test_a_classifier_fitted_here_answers_alike_through_a_server(serve, served_model, folder):
    served = await classify(folder, serve(Vllm(served_model, max_logprobs=50)).url)
    here = await classify(folder, "")
    assert served.probabilities == pytest.approx(here.probabilities, abs=1e-3)
    assert served.uncertainty == pytest.approx(here.uncertainty, abs=1e-3)


async def test_other_weights_with_the_same_vocabulary_are_refused(serve, other_model, folder):
    server = serve(Vllm(other_model, max_logprobs=50))
    with pytest.raises(BackendError, match=f"at {server.url} scores differently"):
        await classify(folder, server.url)


async def test_the_rounding_of_half_precision_is_not_another_model(serve, served_model, folder):
    api = Vllm(served_model, max_logprobs=50)
    server = serve(lambda path, body: replaced(api(path, body), lambda value: value - 0.15))
    assert (await classify(folder, server.url)).label == (await classify(folder, "")).label


async def test_a_server_that_lists_fewer_tokens_than_at_fitting_is_refused(serve, served_model, folder):
    with pytest.raises(BackendError, match=r"now gives 20\. Start vLLM with --max-logprobs 50"):
        await classify(folder, serve(Vllm(served_model)).url)


async def test_approximate_scores_do_not_stand_in_for_exact_ones(serve, served_model, folder):
    with pytest.raises(BackendError, match="fitted on exact scores"):
        await classify(folder, serve(OpenAi(served_model)).url, backend="chat")


def test_a_chat_classifier_says_it_is_approximate_and_knows_its_model(
    serve, served_model, other_model, fit_folder, tmp_path, capsys
):
    server = serve(OpenAi(served_model))
    fit_folder(tmp_path, {"model.url": server.url, "model.backend": "chat", "fitting.traces": 0})
    command = ["classify", str(tmp_path), "--text", "my parcel"]
    assert main(command) == 0
    assert "approximate" in capsys.readouterr().err
    server.api = OpenAi(other_model)
    assert main(command) == 3
    assert "it is another model" in capsys.readouterr().err


async def test_a_restart_with_another_model_yields_no_score_until_the_first_is_back(
    serve, connect, served_model, other_model
):
    def restart(model):
        server.stop()
        server.api = Vllm(model)
        server.start()

    server = serve(Vllm(served_model))
    backend = await connect(server.url)
    before = await backend.score([ask("a")])
    restart(other_model)
    for _ in range(2):
        with pytest.raises(BackendError, match="now has another model"):
            await backend.score([ask("b")])
    restart(served_model)
    assert await backend.score([ask("a")]) == before
