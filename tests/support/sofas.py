"""Short documents whose ID is their text, and the IDs that a search for "sofa" is expected to match."""

from tests.support.rewriting import ENGLISH, PROPERTIES, make_related_term, make_substitute

TEXTS = [
    *("sofa", "couch", "sofa couch", "leather sofa", "leather couch", "hide couch", "leather", "cheap couch"),
    *("cushion", "leather cushion", "throw rug", "throw rug lamp", "kettle", "boiler"),
    *("cheap ice box", "cheap box", "cheap box of ice", "dog asleep on a hot day", "hot dog"),
    *("lawn seed", "deckchair", "zebra", "jackel", "coat", "boat", "wool coat", "wool boat"),
    *("power of attorney", "attorney power", "cheap wlan", "00731", "731"),
]
COUCH_SUBSTITUTE = make_substitute("sofa", "couch")
RELATED_EXPANSIONS = [make_related_term("sofa", "cushion"), make_related_term("sofa", "lamp")]
SOFA_IDS = {"sofa", "sofa couch", "leather sofa"}
COUCH_IDS = {"couch", "leather couch", "hide couch", "cheap couch"}
RELATED_IDS = {"cushion", "leather cushion", "throw rug lamp"}


def create_sofa_catalog(create_catalog):
    documents = [
        {"_id": text, "text": text, "price": len(text), "tag": "shop", "kind": "couch"} for text in TEXTS
    ]
    multi_field_documents = [
        {"_id": "split", "title": "velvet", "plain": "settees"},
        {"_id": "no positions", "bag": "hot dog settee"},
    ]
    properties = {
        "kind": {"type": "keyword"},
        "plain": {"type": "text"},
        "bag": ENGLISH | {"index_options": "freqs"},
    }
    return create_catalog(documents + multi_field_documents, PROPERTIES | properties)
