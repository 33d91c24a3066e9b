"""A changed folder comes into service, and keeps the models that are the same."""

import asyncio
import shutil
import weakref
from dataclasses import replace

import pytest

from tests.changes import with_encoder
from tests.service.running import retune, until
from ucpof import Classifier, LabelSpec
from ucpof.model.embedder import FineTunedWeights
from ucpof.training.saving import read_folder, write_folder
from ucpof.training.tuning import tuned


def reloaded(running, count, outcome="ok"):
    return running.reaches(count, "ucpof_reloads_total", outcome=outcome)


async def test_a_reload_keeps_both_models_and_a_running_request_keeps_its_version(serve, own_folder):
    running = await serve(own_folder)
    reloader, go_on = running.service.reloader, running.models.hold("slow")
    old, embedder, slow = (
        reloader.current.name,
        reloader.current.pipeline.embedder,
        running.classify("slow"),
    )
    await until(lambda: running.models.texts)
    new = retune(own_folder, 1e9)
    await until(lambda: reloader.current.name == new)
    assert (await running.classify("quick")).json()["version"] == new != old
    go_on.set()
    assert (await slow).json()["version"] == (await slow).headers["x-classifier-version"] == old
    await reloaded(running, 1)
    assert (len(running.models.opened), running.models.closed) == (1, [])
    assert reloader.current.pipeline.embedder is embedder
    assert await running.metric("ucpof_classifier_info", version=new) == 1


async def test_a_rename_groups_and_a_rollback_come_into_service(serve, own_folder):
    async def answer():
        [found] = (await running.classify("my parcel has not arrived")).json()["predictions"]
        return found["label"], found.get("group")

    running, classifier = await serve(own_folder), Classifier.load(own_folder)
    await classifier.rename_label("shipping", "delivery")
    await classifier.update_labels([LabelSpec("delivery", group="orders")])
    classifier.save(own_folder)
    await reloaded(running, 1)
    assert await answer() == ("delivery", "orders")
    await Classifier.rollback(own_folder)
    await reloaded(running, 2)
    assert (await answer(), len(running.models.opened)) == (("shipping", None), 1)


async def test_a_reload_reads_long_texts_as_the_new_folder_says(serve, own_folder):
    running, fitted, text = await serve(own_folder), read_folder(own_folder), "my parcel " * 50
    assert not (await running.classify(text)).json()["predictions"][0]["truncated"]
    write_folder(fitted.with_model(config=fitted.config.updated({"text.long": "start"})), own_folder)
    await reloaded(running, 1)
    assert (await running.classify(text)).json()["predictions"][0]["truncated"]


async def test_a_model_that_changed_is_replaced_and_freed_after_its_last_request(serve, own_folder):
    from safetensors.torch import save

    running = await serve(own_folder)
    reloader, go_on = running.service.reloader, running.models.hold("slow")
    embedder, slow = weakref.ref(reloader.current.pipeline.embedder), running.classify("slow")
    await until(lambda: running.models.texts)
    name, weight = next(iter(embedder().encoder.weights().items()))
    fitted = tuned(read_folder(own_folder), {"fast_lane": {"max_loss": "all"}}, None)
    write_folder(
        with_encoder(fitted, fine_tuned=FineTunedWeights(save({name: weight.detach() + 1e-4}))), own_folder
    )
    await until(lambda: reloader.current.backend is None)
    assert (await running.classify("quick")).json()["predictions"][0]["tokens"] == 0
    assert not running.models.closed
    go_on.set()
    assert (await slow).json()["predictions"][0]["tokens"] > 0
    await reloaded(running, 1)
    assert running.models.closed == running.models.opened
    assert embedder() is None


@pytest.mark.parametrize("damage", ["cut short", "gone", "another model"])
async def test_a_damaged_folder_leaves_the_old_version_until_it_is_mended(
    serve, own_folder, tmp_path, caplog, damage
):
    running = await serve(own_folder)
    old, mended = running.service.reloader.current.name, shutil.copytree(own_folder, tmp_path / "mended")
    new = retune(mended, 1e9)
    if damage == "cut short":
        next(own_folder.glob("vectors-*")).write_bytes(b"")
    elif damage == "gone":
        shutil.rmtree(own_folder)
    else:
        fitted = read_folder(own_folder)
        write_folder(
            fitted.with_model(llm=replace(llm := fitted.model.llm, info=replace(llm.info, top_k=3))),
            own_folder,
        )
    await reloaded(running, 1, "failed")
    await asyncio.sleep(0.1)
    assert (await running.classify("a")).json()["version"] == old
    assert caplog.text.count(f"so version {old} goes on serving") == 1
    assert not running.models.closed

    shutil.copytree(mended, own_folder, dirs_exist_ok=True)
    await reloaded(running, 1)
    assert (await running.classify("a")).json()["version"] == new


@pytest.mark.parametrize(("remedy", "guarantee"), [(["refit"], 0.7), (["tune", "--review-rate", 0], None)])
async def test_a_guaranteed_version_serves_until_there_is_another_or_the_rule_is_dropped(
    serve, ucpof, caplog, remedy, guarantee
):
    async def state():
        info = (await running.client.get("/v1/info")).json()
        assert await running.metric("ucpof_held_back") == bool(info["held_back"])
        return info["examples"], info["error_guarantee"], bool(info["held_back"])

    rule = "--validation", "labelled.csv", "--set", "abstention.max_error=0.7"
    await asyncio.to_thread(ucpof, "refit", "tickets", *rule)
    running = await serve("tickets")
    await asyncio.to_thread(ucpof, "add", "tickets", ucpof.write("new.csv", [("pay the bill", "billing")]))
    await reloaded(running, 1, "held_back")
    assert await state() == (30, 0.7, True)
    assert "which has one, goes on serving" in caplog.text
    await asyncio.to_thread(ucpof, remedy[0], "tickets", *remedy[1:])
    await reloaded(running, 1)
    assert await state() == (31, guarantee, False)
