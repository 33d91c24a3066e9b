"""The replies of vLLM, SGLang and OpenAI, computed by plain forward passes of a tiny real model."""

import threading
from functools import cache, lru_cache

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from tests.llm.backends.servers.stand_in import Reply

_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}
NOT_FOUND = Reply({"detail": "Not Found"}, 404)


@cache
class PlainModel:
    def __init__(self, folder):
        self.name = folder
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self.context = self._model.config.max_position_embeddings
        self._lock = threading.Lock()
        self.after = lru_cache(20_000)(lambda tokens: self.rows(tokens)[-1].copy())

    def rows(self, tokens):
        """The log-probabilities after each of `tokens`."""
        with self._lock, torch.inference_mode():
            return self._model(torch.tensor([tokens])).logits[0].log_softmax(-1).numpy()

    def encode(self, text):
        with self._lock:
            return self.tokenizer.encode(text, add_special_tokens=False)

    def encode_chat(self, messages):
        return self.encode(
            self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        )

    def generate(self, prompt, body):
        """Samples with numpy, so only the greedy tokens equal another backend's."""
        tokens, generator = tuple(prompt), np.random.default_rng(body.get("seed"))
        for _ in range(body.get("max_tokens") or body["max_completion_tokens"]):
            row = self.after(tokens)
            tokens += (int((row + body["temperature"] * generator.gumbel(size=len(row))).argmax()),)
        with self._lock:
            return self.tokenizer.decode(tokens[len(prompt) :], skip_special_tokens=True)

    def token_bytes(self, token):
        return bytes(_BYTES[character] for character in self.tokenizer.convert_ids_to_tokens(token))


def likeliest(row, count):
    return np.argsort(-row, kind="stable")[:count].tolist()


def refusal(message):
    return Reply({"error": {"message": message, "type": "BadRequestError", "code": 400}}, 400)


class Vllm:
    """By default as started with no flags. One without `token_ids` ignores that option, as older ones do."""

    owner = "vllm"

    def __init__(self, model, max_logprobs=20, token_ids=True):
        self.model, self.max_logprobs, self.token_ids = model, max_logprobs, token_ids

    def __call__(self, path, body):
        if path == "/v1/models":
            card = {"id": "served", "owned_by": self.owner, "max_model_len": self.model.context}
            return {"object": "list", "data": [card]}
        if path == "/tokenize":
            return {"tokens": self.model.encode(body["prompt"])}
        if path != "/v1/completions" or body["model"] != "served":
            return NOT_FOUND
        if "logprobs" not in body:
            return {"choices": [{"text": self.model.generate(body["prompt"], body)}]}
        named = body.get("logprob_token_ids") if self.token_ids else None
        asked, most = (len(named), 128) if named else (body["logprobs"], self.max_logprobs)
        if asked > most:
            return refusal(f"Requested sample logprobs of {asked}, which is greater than max allowed: {most}")
        if max(map(len, body["prompt"])) + body["max_tokens"] > self.model.context:
            return refusal(f"This model's maximum context length is {self.model.context} tokens.")
        values = [self._values(tuple(prompt), body, named) for prompt in body["prompt"]]
        return {"choices": [{"index": at, "text": "", "logprobs": each} for at, each in enumerate(values)]}

    def _values(self, prompt, body, named):
        last = self.model.after(prompt)
        steps = list(zip(prompt[1:], self.model.rows(prompt), strict=False)) if body.get("echo") else []
        steps.append((int(last.argmax()), last))
        start = [None] if body.get("echo") else []
        tops = [
            {
                self._name(t, body): float(row[t])
                for t in [token, *(named or likeliest(row, body["logprobs"]))]
            }
            for token, row in steps
        ]
        return {"token_logprobs": start + [float(row[t]) for t, row in steps], "top_logprobs": start + tops}

    def _name(self, token, body):
        by_id = body.get("return_tokens_as_token_ids")
        return f"token_id:{token}" if by_id else self.model.token_bytes(token).decode(errors="replace")


class SGLang(Vllm):
    owner = "sglang"

    def __call__(self, path, body):
        if path == "/v1/completions" and "logprobs" in body:
            return NOT_FOUND
        if path != "/generate":
            return super().__call__(path, body)
        row = self.model.after(tuple(body["input_ids"]))
        if temperature := body["sampling_params"].get("temperature", 1.0):
            row = row / temperature - np.logaddexp.reduce(row / temperature)
        tokens, start = body["input_ids"], body["logprob_start_len"]
        values = {
            "output_top_logprobs": [
                [[float(row[t]), t, None] for t in likeliest(row, body.get("top_logprobs_num", 0))]
            ],
            "input_token_logprobs": [
                [
                    None if at == start else float(self.model.after(tuple(tokens[:at]))[tokens[at]]),
                    tokens[at],
                    None,
                ]
                for at in range(start, len(tokens))
                if start >= 0
            ],
        }
        return {"text": "", "meta_info": values if body["return_logprob"] else {}}


class OpenAi:
    """Like real chat servers, it takes a special token's text in a message for that token."""

    def __init__(self, model):
        self.model = model

    def __call__(self, path, body):
        if path != "/v1/chat/completions":
            return NOT_FOUND
        if "logprobs" not in body:
            answer = self.model.generate(self.model.encode_chat(body["messages"]), body)
            return {"choices": [{"message": {"role": "assistant", "content": answer}}]}
        if body["top_logprobs"] > 20:
            return refusal("Invalid value for 'top_logprobs': must be less than or equal to 20.")
        prompt, content = tuple(self.model.encode_chat(body["messages"])), []
        tokens = prompt
        for _ in range(body.get("max_tokens") or body["max_completion_tokens"]):
            row = self.model.after(tokens)
            top = [self._entry(token, row) for token in likeliest(row, body["top_logprobs"])]
            content.append(top[0] | {"top_logprobs": top})
            tokens += (int(row.argmax()),)
        message = {"content": "".join(entry["token"] for entry in content)}
        choice = {"message": message, "logprobs": {"content": content}, "finish_reason": "length"}
        return {
            "choices": [choice],
            "usage": {"prompt_tokens": len(prompt), "completion_tokens": len(content)},
        }

    def _entry(self, token, row):
        utf8 = self.model.token_bytes(token)
        return {
            "token": utf8.decode(errors="replace"),
            "logprob": float(row[token]),
            "bytes": list(utf8),
        }
