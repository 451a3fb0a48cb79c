"""The scikit-learn faces: each checks its input, calls down and names the results."""
