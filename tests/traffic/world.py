"""Made-up tickets. Those of a topic share words, which is all that the tiny embedder sees."""

import random

WORDS = {
    "shipping": "parcel courier delivery tracking address abroad late neighbor",
    "billing": "invoice refund payment bank fee tax charged card",
    "login": "password login locked reset code expired account email",
    "garden": "hose sprinkler lawn mower shovel hedge compost seeds",
}
KNOWN = ("shipping", "billing", "login")


def tickets(sizes, seed=0):
    """Different texts, and the topic of each, shuffled."""
    generator, found = random.Random(seed), {}
    for topic, size in sizes.items():
        wanted = len(found) + size
        while len(found) < wanted:
            found[" ".join(generator.sample(WORDS[topic].split(), 5))] = topic
    rows = generator.sample(list(found.items()), len(found))
    return [text for text, _ in rows], [topic for _, topic in rows]
