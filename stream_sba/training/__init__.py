"""The steps of segmental boosting. `train` composes them."""
