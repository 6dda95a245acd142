"""One file for each conjugate family; every `Family` defined here is found by itself."""
