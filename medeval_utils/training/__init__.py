"""The training loop, and what feeds it: augmentation, cached features, maps and radiomics."""
