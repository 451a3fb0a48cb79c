"""k-means: `lloyd` iterates, and `dense` or `sparse` assigns the rows to their centres."""
