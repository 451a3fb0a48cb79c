"""Pictures of arrays. Matplotlib is imported only when one is drawn."""
