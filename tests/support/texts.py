"""Generated texts in which selected words share their contexts, and helpers that learn and query models."""

import random

from expander.analysis.tokenizer import tokenize
from expander.expand.planner import Planner
from tests.support.catalogue import generate_catalogue
from tests.support.models import learn_tiny_model
from tests.support.wordnet import write_wordnet


def generate_catalogue_texts():
    return [f"{product['title']}. {product['text']}" for product in generate_catalogue()]


def generate_context_texts(names, contexts, count=60):
    """Return `count` texts that cycle through `names`, each with three random words from `contexts`."""
    rng = random.Random(contexts)
    return [
        "The {} {} has {} for {}.".format(words[0], names[text_index % len(names)], *words[1:])
        for text_index in range(count)
        for words in [rng.sample(contexts.split(), 3)]
    ]


def learn_model_with_wordnet(directory, texts, **options):
    vocabulary = sorted({token for text in texts for token in tokenize(text) if token.isalpha()})
    return learn_tiny_model(
        directory, texts, wordnet=write_wordnet(directory / "wordnet", vocabulary), **options
    )


def plan_expansions(model, query, *pov):
    return {
        expansion.term: expansion for expansion in Planner(model, name="test").plan(query, pov).expansions
    }


def plan_substitutes(model, query, *pov):
    expansions = plan_expansions(model, query, *pov)
    return {
        term: expansion.origin for term, expansion in expansions.items() if expansion.kind == "substitute"
    }
