"""Multiple choice as cloze: the prompt shows no choices, and their own texts are that row's labels."""

from collections.abc import Sequence

from ucpof.backends.protocol import Request
from ucpof.config import Config
from ucpof.data.choices import Choices
from ucpof.data.measurements import FirstPass
from ucpof.data.texts import normalize
from ucpof.inference.passes import Passes
from ucpof.scoring.calibration import needs_end_token

QUESTION = "Question: {text}\nAnswer:"


async def read_choices(
    passes: Passes, config: Config, rows: Sequence[tuple[str, Choices]]
) -> list[FirstPass]:
    """No two rows share their labels, so each measures its own baseline."""
    prompts, tokenizer = passes.prompts, passes.backend.tokenizer
    probes = await passes.truncate(prompts.probes) or (
        prompts.content_free if config.decision.method.probes else ()
    )
    texts, requests = await passes.truncate([text for text, _ in rows]), []
    for text, (_, choices) in zip(texts, rows, strict=True):
        names, end_token = tuple(normalize(str(choice)) for choice in choices), config.prompt.end_token
        if end_token == "auto":
            end_token = needs_end_token(await tokenizer.candidate_tokens(names, prompts.layout.chat))
        requests.append(Request(tuple(map(prompts.first, [text, *probes])), names, end_token))
    return [
        FirstPass(
            prior=(1 / len(choices),) * len(choices),
            familiarity=0.0,
            truncated=text != normalize(whole),
            shortlist=tuple(range(len(choices))),
            reading=readings[0],
            choices=choices,
            probes=readings[1:],
        )
        for text, (whole, choices), readings in zip(texts, rows, await passes.score(requests), strict=True)
    ]
