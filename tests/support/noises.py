from noisekit.noise import NOISES, make_noise

ERRORS = {"matched": [(40, 40, 1, -0.5, 0.3, 0.8, 0.4, 0.6), (9, 9, 0, 1, 1, 0, -0.2, 0.2)], "fates": [(40, 40, 0, 0)]}


def of_level(name, level):
    return make_noise(name, level, {"errors": ERRORS} if name == "replay" else {})


def at(name, share):
    """At a share of the noise's usual range."""
    return of_level(name, share * min(10, NOISES[name].max_level))
