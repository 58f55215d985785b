"""Train gensim's word2vec with its default parameters: train_word2vec.py CORPUS_FILE WORKER_COUNT

This script imports nothing from the project, so it can run under any interpreter that has gensim.
"""

import sys

from gensim.models import Word2Vec

if __name__ == "__main__":
    Word2Vec(corpus_file=sys.argv[1], workers=int(sys.argv[2]))
