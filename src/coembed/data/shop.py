"""A small generated shop for demonstrations. Nothing in it is real."""

import numpy as np
import polars as pl

_AISLES = {
    "baking": "flour, yeast, loaf tin, rolling pin, whisk, scales, icing sugar, vanilla, apron",
    "camping": "tent, sleeping bag, stove, head torch, rucksack, map, flask, mat, compass",
    "coffee": "beans, grinder, filters, kettle, cups, milk jug, moka pot, tamper, descaler",
    "cycling": "helmet, pump, inner tube, lock, lights, chain oil, panniers, bell, saddle",
    "garden": "seeds, trowel, compost, hose, secateurs, gloves, twine, pots, rake",
    "music": "strings, capo, tuner, picks, metronome, stand, cable, strap, songbook",
    "painting": "brushes, canvas, easel, palette, acrylics, sketchbook, charcoal, varnish, pastels",
    "running": "trainers, socks, watch, bottle, shorts, gels, cap, foam roller, rain jacket",
}


def generate_shop(n_customers: int = 600, seed: int = 0) -> pl.DataFrame:
    """Return purchases by customers who each favour two aisles, and now and then stray."""
    random = np.random.default_rng(seed)
    shelves = [(k, name) for k, names in enumerate(_AISLES.values()) for name in names.split(", ")]
    aisles = np.array([aisle for aisle, _ in shelves])
    products = pl.Series([f"{list(_AISLES)[aisle]}/{name}" for aisle, name in shelves])
    favourites = random.random((n_customers, len(_AISLES))).argsort(axis=1)[:, :2]
    favoured = (favourites[:, :, None] == aisles).any(axis=1)
    chances = np.where(favoured, 0.5, 0.01) * random.uniform(0.5, 1.5, aisles.size)
    rows, columns = np.nonzero(random.random(chances.shape) < chances)
    customers = [f"u{row + 1}" for row in rows.tolist()]
    return pl.DataFrame({"customer": customers, "product": products.gather(columns)})
