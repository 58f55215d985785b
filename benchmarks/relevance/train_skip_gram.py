"""Train skip-gram vectors with gensim: train_skip_gram.py SENTENCES_FILE VECTORS_FILE

SENTENCES_FILE is a JSON array of arrays of terms. VECTORS_FILE is an .npz file of `terms` and `vectors`.
This script imports nothing from the project, so it can run under any interpreter that has gensim.
"""

import json
import sys
from pathlib import Path

import numpy as np
from gensim.models import Word2Vec

if __name__ == "__main__":
    sentences = json.loads(Path(sys.argv[1]).read_bytes())
    # Training is deterministic only with one worker.
    keyed_vectors = Word2Vec(sentences, sg=1, min_count=3, workers=1, seed=1).wv
    np.savez(sys.argv[2], terms=keyed_vectors.index_to_key, vectors=keyed_vectors.vectors)
