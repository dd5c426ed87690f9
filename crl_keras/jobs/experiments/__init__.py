"""The paper's tables and figures, and ours: `catalogue` lists them, and `reproduce` runs them."""
