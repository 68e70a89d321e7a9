"""Figure 7: a ViT beside SR² at three values of M, on images.

python launch/sweep.py --sweep=configs/sweeps/figure7.py --data images=CUB_200_2011
"""

from ml_collections import ConfigDict

from sr2_jax import cell, get_config, grid


def get_sweep(recipe: str) -> ConfigDict:
    m = get_config("images", recipe).model.m
    depths = sorted({max(1, m // 4), max(1, m // 2), m})
    cells = [cell(f"images:transformer,{recipe}"), *grid(f"images:{recipe}", {"model.m": depths})]
    return ConfigDict({"title": "Figure 7", "layout": "figure7", "cells": cells})
