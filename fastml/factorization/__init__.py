"""Matrix factorisation: `ids` numbers users and items, `training` fits the `model`."""
