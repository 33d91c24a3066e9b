"""Tiny real models with random weights: byte-level tokenizers, causal models and an embedder."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, PreTrainedTokenizerFast

from tests.sample_data import LABELS, TEXTS

CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = [f"Text: {text}\nLabel: {label}\n\n" for text, label in zip(TEXTS, LABELS, strict=True)]
CORPUS += [" cat fish", "Classify the text. Labels: Similar examples: user assistant"] * 5


def build_tokenizer(chat_template=CHAT_TEMPLATE, adds_bos=True):
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    specials = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=520, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    core.train_from_iterator(CORPUS, trainer)
    core.add_tokens(["<think>", "</think>"])
    if adds_bos:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    return PreTrainedTokenizerFast(
        tokenizer_object=core,
        bos_token="<s>",
        eos_token="</s>",
        pad_token="</s>",
        chat_template=chat_template,
    )


def save_language_model(folder, kind="llama", *, seed=0, tokenizer=None, **changes):
    """The weights are large, so that a wrong mask or position changes the output a lot."""
    tokenizer = tokenizer or build_tokenizer()
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "max_position_embeddings": 2048,
        "initializer_range": 0.2,
        "bos_token_id": 0,
        "eos_token_id": 1,
        "pad_token_id": 1,
    }
    if kind != "gpt2":
        shape |= {"intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
    if kind == "mistral":
        shape["sliding_window"] = None
    torch.manual_seed(seed)
    AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **shape | changes)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_embedder(folder, *, seed=0, width=64):
    """No layer mixes its tokens much, so texts that share words lie close together."""
    tokenizer = build_tokenizer(chat_template=None, adds_bos=False)
    tokenizer.model_max_length = 64
    config = AutoConfig.for_model(
        "bert",
        vocab_size=len(tokenizer),
        hidden_size=width,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=64,
        pad_token_id=1,
    )
    torch.manual_seed(seed)
    model = AutoModel.from_config(config)
    with torch.no_grad():
        model.embeddings.position_embeddings.weight.zero_()
        model.embeddings.token_type_embeddings.weight.zero_()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def save_taught_model(folder, lessons, steps=150):
    """A Llama trained until it completes each of `lessons`."""
    tokenizer = build_tokenizer()
    model = AutoModelForCausalLM.from_pretrained(
        save_language_model(folder, initializer_range=0.02, hidden_size=64)
    )
    batch = tokenizer(lessons, padding=True, padding_side="right", return_tensors="pt")
    targets = batch.input_ids.masked_fill(batch.attention_mask == 0, -100)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(steps):
        model(batch.input_ids, labels=targets).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(folder)
    return str(folder)
