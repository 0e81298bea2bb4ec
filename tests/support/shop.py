"""Users whose liking for a genre depends on their city, and items that come and go."""

import numpy as np
from scipy.special import expit

CITIES = ["Oslo", "Lima", "Pune", "Kyiv", "Accra", "Perth"]
GENRES = ["jazz", "folk", "rock", "opera", "soul", "punk", "salsa", "blues"]
LIKING = np.random.default_rng(1).normal(size=(len(CITIES), len(GENRES)))
APPEAL = np.random.default_rng(2).normal(0, 0.3, size=5000)


def user(rng):
    return {"city": CITIES[rng.integers(len(CITIES))], "age": int(rng.integers(18, 80))}


def item(rng, number):
    genre = GENRES[rng.integers(len(GENRES))]
    return {"id": f"item{number}", "genre": genre, "price": round(rng.uniform(5, 25), 2)}


def chance(user, item):
    liking = LIKING[CITIES.index(user["city"]), GENRES.index(item["genre"])]
    return expit(liking + APPEAL[int(item["id"][4:])] - 0.02 * item["price"] - 1.2)


def share_of_best(policy, rounds, seed, size=30):
    """Return what the second half earns, over the most it could. An item lasts 3,000 rounds."""
    rng = np.random.default_rng(seed)
    items, earned, best = [item(rng, number) for number in range(size)], 0, 0
    for now in range(rounds):
        if now % 100 == 0:
            items = [*items[1:], item(rng, size + now // 100)]
            offered = policy.catalogue(items)
            most = {city: max(chance({"city": city}, each) for each in items) for city in CITIES}
        visitor = user(rng)
        shown = items[policy.decide(offered, context=visitor).arm]
        policy.update(shown, rng.random() < chance(visitor, shown), context=visitor)
        if 2 * now >= rounds:
            earned, best = earned + chance(visitor, shown), best + most[visitor["city"]]
    return earned / best
