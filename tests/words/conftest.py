import pytest

from tests.support.models import learn_tiny_model
from tests.support.texts import generate_catalogue_texts, generate_context_texts, learn_model_with_wordnet

EXTRA_TEXTS = [
    *generate_context_texts(["theatre", "theater"], "stage curtain actors tickets balcony matinee"),
    *generate_context_texts(["knife", "knives"], "blade sharpener forged steel cutlery carving"),
    *generate_context_texts(["notepad", "note pad"], "ruled paper spiral margins jotting stationery"),
    *generate_context_texts(["tshirt", "t-shirt"], "cotton sleeves printed crew neckline jersey"),
    *generate_context_texts(["flavour"], "vanilla syrup sweet essence baking dessert"),
    *generate_context_texts(
        ["CT", "computed tomography"], "scanner radiology contrast slices imaging diagnosis"
    ),
    *generate_context_texts(["KX-4410", "KX-4420"], "handset answering caller dialling ringtone cradle"),
    *generate_context_texts(["raise", "lower"], "valve pressure boiler pump regulator pipes"),
    *generate_context_texts(["ebb", "flood"], "tide harbour estuary mooring current moon"),
    *generate_context_texts(["inflation", "interest rate"], "bank loans mortgage savings economy lending"),
    *generate_context_texts(["linen", "satin"], "sheets pillows bedding duvet thread laundry"),
    *generate_context_texts(["wasteland"], "novel poem chapter paperback author dystopia"),
    *generate_context_texts(["spoon"], "soup ladle bowl stirring teatime pudding"),
    *generate_context_texts(["bus"], "timetable driver passengers depot fares route"),
    *generate_context_texts(["road"], "asphalt potholes lanes paving kerb junction"),
    *(f"Linen or satin, says buyer {name}. Satin or linen suits {name}." for name in "abcdefghijklmnopqrst"),
    *(f"We took a bus on the road to {town}." for town in ("Avon", "Bree", "Cork", "Deal")),
    "Computed tomography (CT) needs a scanner.",
    "We stock footwear such as sneakers and trainers.",
    "Order footwear such as trainers or sneakers.",
    *generate_context_texts(["footwear"], "laces soles insoles heel running gym", 10),
]


@pytest.fixture(scope="package")
def texts():
    return generate_catalogue_texts() + EXTRA_TEXTS


@pytest.fixture(scope="package")
def model(tmp_path_factory, texts):
    """A model built without WordNet."""
    return learn_tiny_model(tmp_path_factory.mktemp("plain"), texts)


@pytest.fixture(scope="package")
def dictionary_model(tmp_path_factory, texts):
    """A model built with the test WordNet."""
    return learn_model_with_wordnet(tmp_path_factory.mktemp("dictionary"), texts)
