"""Made-up texts, and a replayed model that knows the label of each."""

import random
from string import ascii_lowercase

from ucpof.data.labels import NO_LABEL

LABELS = ["shipping", "billing", "account_access"]
# The examples have the first three words of each label. Only the traffic has the others.
WORDS = {
    "shipping": ["parcel", "courier", "delivery", "lorry", "doorstep"],
    "billing": ["invoice", "refund", "payment", "overdraft", "receipt"],
    "account_access": ["password", "login", "locked", "passkey", "username"],
    NO_LABEL: ["weather", "football", "recipe", "weather", "football"],
}


def rows(seed, count, *, words=3, hard=0.0, labels=LABELS):
    """A share of them is `hard`: no word gives their label away."""
    generator, made = random.Random(seed), []
    for at in range(count):
        label = labels[at % len(labels)]
        noise = ["".join(generator.choices(ascii_lowercase, k=4)) for _ in range(2)]
        word = "something" if generator.random() < hard else generator.choice(WORDS[label][:words])
        made.append((f"{word} {noise[0]} {word} {noise[1]}", label))
    return made


def recorded(*groups, wrong=0.0):
    """The rows of an answers file, of which a share is `wrong`."""
    generator = random.Random(0)
    return [
        {
            "text": text,
            "label": generator.choice(sorted({*LABELS} - {label})) if generator.random() < wrong else label,
        }
        for group in groups
        for text, label in group
    ]


def columns(pairs):
    return [text for text, _ in pairs], [label for _, label in pairs]


def asked(server):
    """The text that each call so far was about."""
    prompts = (call.body["messages"][-1]["content"] for call in server.calls)
    return [each.rpartition("Text: ")[2].rpartition("\n")[0] for each in prompts if "Text: " in each]


async def accuracy(classifier, pairs):
    predictions = await classifier.classify_many(columns(pairs)[0])
    return sum(each.label == label for each, (_, label) in zip(predictions, pairs, strict=True)) / len(pairs)
