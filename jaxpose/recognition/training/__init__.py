"""Training a recogniser: `pipeline` fits each part, and `trainer` runs and checkpoints EM."""
