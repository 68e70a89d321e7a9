"""`model.symbols`: a position for each cell and symbol, so that all symbols share their weights.

Renaming a puzzle's symbols then renames the answer, by construction and not by training.
"""

import jax.numpy as jnp
from jax import Array

IMPOSSIBLE = -1e9  # The logit of a token that is not a symbol.


def relative_tokens(tokens: Array, symbols: range) -> Array:
    """(B, cells) to (B, cells × symbols): each token as its position's symbol sees it.

    That symbol reads as `symbols.start`, and any other as the token after. The tokens below the
    symbols, such as a blank, stay as they are.
    """
    tokens = tokens[..., None].astype(jnp.int32)
    seen = symbols.start + (tokens != jnp.arange(symbols.start, symbols.stop))
    return jnp.where(tokens < symbols.start, tokens, seen).reshape(len(tokens), -1)


def cell_logits(scores: Array, symbols: range) -> Array:
    """One score for each position, (B, cells × symbols, 1), to (B, cells, vocabulary)."""
    by_cell = scores.reshape(len(scores), -1, len(symbols))
    return jnp.pad(by_cell, ((0, 0), (0, 0), (symbols.start, 0)), constant_values=IMPOSSIBLE)
