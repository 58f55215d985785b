"""Text analysis: tokenization, stemming, quantities and spelling variants."""
