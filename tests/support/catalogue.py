"""A generated product catalogue: short titles with a brand, colour and size, and short descriptions."""

import random

BRANDS = ["Norvik", "Halden", "Brisa", "Kestrel", "Oakum", "Tindra", "Marlow", "Vesper"]
COLOURS = ["red", "blue", "green", "black", "white", "grey", "yellow", "brown"]
SIZES = ["small", "medium", "large"]

# Each entry is (product names, attributes, parts, uses, base price).
_CATEGORIES = [
    ("sofa couch", "upholstered leather velvet plush", "cushions armrests backrest springs",
     "lounge parlour", 600),
    ("cushion", "embroidered soft feather tasselled", "zip filling piping cover", "sofa bed", 15),
    ("table", "oak walnut extending pine", "legs leaves veneer trestle", "dining banquet", 300),
    ("lamp", "dimmable brass adjustable bright", "bulb shade switch cord", "bedside reading", 45),
    ("rug carpet", "woven wool shaggy tufted", "pile fringe backing weave", "hallway floor", 120),
    ("mug cup", "ceramic glazed porcelain stoneware", "handle saucer rim coaster", "coffee cocoa", 8),
    ("kettle", "electric cordless whistling rapid", "spout element filter gauge", "boiling tea", 35),
    ("fridge refrigerator", "frostless quiet integrated efficient", "freezer shelves thermostat crisper",
     "groceries chilling", 500),
    ("jacket coat", "waterproof padded quilted insulated", "hood pockets cuffs collar", "winter rain", 90),
    ("sneakers trainers", "breathable lightweight knitted springy", "laces soles insoles heel",
     "running gym", 70),
    ("laptop notebook", "slim powerful portable convertible", "keyboard processor touchpad battery",
     "office students", 900),
    ("backpack rucksack", "rugged canvas roomy ventilated", "straps buckles compartments hipbelt",
     "hiking trekking", 60),
    ("bass guitar", "fretless acoustic maple vintage", "strings pickups frets tuners", "band concert", 400),
    ("bass trout", "floating sinking spinning weedless", "lure hooks bait reel", "fishing lake", 12),
]  # fmt: skip
_REVIEW_TEMPLATE = "We have had it for a while, and we like the {} of it."


def generate_catalogue(count=1500, seed=1, reviews=0):
    """Return `count` products, each with one of its category's names and `reviews` review sentences."""
    rng = random.Random(seed)
    products = []
    for product_index in range(count):
        *word_lists, price = _CATEGORIES[product_index % len(_CATEGORIES)]
        names, attributes, parts, uses = (words.split() for words in word_lists)
        name, brand, colour = rng.choice(names), rng.choice(BRANDS), rng.choice(COLOURS)
        attribute, other_attribute = rng.sample(attributes, 2)
        part, other_part, third_part = rng.sample(parts, 3)
        sentences = [
            f"This {other_attribute} {name} has {part} and {other_part}.",
            f"A {name} for {rng.choice(uses)}, with {third_part}.",
            f"Also in {' and '.join(rng.sample(COLOURS, 2))}.",
        ]
        review_phrases = [" ".join(rng.sample(attributes + parts + uses, 4)) for _ in range(reviews)]
        products.append(
            {
                "_id": str(product_index),
                "title": f"{brand} {colour} {attribute} {name}, {rng.choice(SIZES)}",
                "text": " ".join(
                    [*sentences[: rng.choice((2, 2, 3))], *map(_REVIEW_TEMPLATE.format, review_phrases)]
                ),
                "brand": brand,
                "colour": colour,
                "price": round(price * rng.uniform(0.6, 1.6), 2),
            }
        )
    return products
