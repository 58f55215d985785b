"""A tiny dictionary in WordNet's file format."""

# Synset name: (words, hypernym). The senses of a word are ranked in this order.
NOUNS = {
    "entity": ("entity", None),
    "artifact": ("artifact", "entity"),
    "furniture": ("furniture", "artifact"),
    "seat": ("seat", "furniture"),
    "sofa": ("sofa couch settee", "seat"),
    "chair": ("chair", "seat"),
    "table": ("table", "furniture"),
    "rug": ("rug carpet", "artifact"),
    "fridge": ("fridge refrigerator ice_box", "artifact"),
    "animal": ("animal", "entity"),
    "mouse": ("mouse", "animal"),
    "fish": ("fish", "animal"),
    "bass fish": ("bass", "fish"),
    "trout": ("trout", "fish"),
    "instrument": ("instrument", "artifact"),
    "bass guitar": ("bass", "instrument"),
    "guitar": ("guitar", "instrument"),
    "desert": ("desert wasteland", "entity"),
    "ebb": ("ebb", "entity"),
    "flood": ("flood", "entity"),
}
ANTONYMS = {"ebb": "flood", "flood": "ebb"}


def write_wordnet(directory, extra_words=()):
    """Write the dictionary. Each of `extra_words` gets a synset, so that texts are detected as English."""
    nouns = NOUNS | {
        word: (word, "entity")
        for word in extra_words
        if all(word not in words.split() for words, _ in NOUNS.values())
    }
    offsets = {name: f"{offset:08}" for offset, name in enumerate(nouns, 1)}
    data_lines, senses = ["  1 A licence stands here."], {}
    for name, (words, hypernym) in nouns.items():
        pointers = [f"@ {offsets[hypernym]} n 0000"] if hypernym else []
        pointers += [f"! {offsets[ANTONYMS[name]]} n 0101"] if name in ANTONYMS else []
        members = [f"{word} 0" for word in words.split()]
        fields = [offsets[name], "06 n", f"{len(members):02x}", *members, f"{len(pointers):03}", *pointers]
        data_lines.append(f"{' '.join(fields)} | a gloss, with @ and ! in it")
        for word in words.split():
            senses.setdefault(word, []).append(offsets[name])
    index_lines = [
        f"{word} n {len(sense_offsets)} 1 @ {len(sense_offsets)} 0 {' '.join(sense_offsets)}"
        for word, sense_offsets in sorted(senses.items())
    ]
    directory.mkdir()
    (directory / "data.noun").write_text("\n".join(data_lines))
    (directory / "index.noun").write_text("\n".join(index_lines))
    (directory / "noun.exc").write_text("mice mouse\n")
    return directory
