"""Word similarity (Nagamatsu and Tanaka), its explanation (Vyas and Pantel), and word senses."""
