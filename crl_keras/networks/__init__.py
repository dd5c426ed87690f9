"""AE1, the LDR and AE2 of Figure 1, in Keras operations only.

An architecture is a module with the functions `ae1`, `ldr` and `ae2`.
"""

from crl_keras.networks import compact, heads, paper

__all__ = ["ARCHITECTURES", "heads"]

ARCHITECTURES = {"compact": compact, "paper": paper}
