"""Seeded streams that are hard on an incremental tree: ties, gaps, late features and classes."""

import random


def awkward_stream(seed, length, regression=False, offset=0.0):
    generator = random.Random(seed)
    makers = {
        "few": lambda: generator.randrange(3),
        "many": lambda: generator.randrange(-20, 20) / 4,
        "real": lambda: generator.gauss(0, 1),
        "colour": lambda: generator.choice(["red", "green", "blue", "Red", "reddish"]),
        "flag": lambda: generator.random() < 0.5,
        7: lambda: generator.choice("ab"),
        "constant": lambda: "same",
    }
    names = generator.sample(list(makers), generator.randint(1, 5))
    gaps = {name: generator.choice([0, 0, 0.1, 0.6]) for name in names}
    starts = {name: generator.choice([0, 0, generator.randrange(length)]) for name in names}
    n_classes, noise = generator.randint(2, 4), generator.choice([0, 0.1, 0.5])
    heavy, has_twin = generator.random() < 0.3, generator.random() < 0.3
    records = []
    for step in range(length):
        x = {
            name: makers[name]() if generator.random() >= gaps[name] else None
            for name in names
            if step >= starts[name]
        }
        if has_twin:
            x["copy"] = x.get(names[0])
        signal = sum(_signal(x.get(name)) for name in names[: 2 + (step > length // 2)])
        label = generator.randrange(n_classes) if generator.random() < noise else signal
        y = label % (n_classes if step > length // 4 else 2)
        if regression:
            y = offset + y + generator.choice([0, 0, 0.25, generator.random()]) * bool(noise)
        records.append((x, y, generator.randint(1, 4) if heavy else 1))
    return records


def _signal(value):
    if isinstance(value, str):
        return len(value) + (value == "a")
    return 0 if value is None else int(value > 0.5)


def noisy_stream(seed, length, n_features=4, noise=0.15, drift=False):
    generator = random.Random(seed)
    records = []
    for step in range(length):
        x = {f"x{at}": round(generator.random(), 3) for at in range(n_features)}
        x["kind"] = generator.choice("abcd")
        tilt = step / length if drift else 0.3
        y = tilt * x["x0"] + (1 - tilt) * x["x1"] + 0.2 * (x["kind"] == "a") > 0.55
        records.append((x, "yes" if y != (generator.random() < noise) else "no", 1))
    return records


def fed(model, records):
    for x, y, w in records:
        model.learn_one(x, y, w=w)
    return model


def sparse_stream(seed, length, regression=False):
    """Two dense features, and many that are nearly always absent, zero or one word."""
    generator = random.Random(seed)
    kinds = [
        (None, lambda: 1.0),
        (None, lambda: generator.randrange(-3, 4)),
        (0, lambda: generator.choice([-1, 1, 2.5])),
        (0, lambda: generator.choice([1, None])),
        ("no", lambda: generator.choice(["yes", "maybe", None])),
        (None, lambda: generator.choice("ab")),
    ]
    features = {f"s{at}": generator.choice(kinds) for at in range(16)}
    n_classes, heaviest, records = generator.choice([2, 3]), generator.choice([1, 3]), []
    for step in range(length):
        x = {"dense": generator.randrange(4), "kind": generator.choice("ab")}
        signal = x["dense"] > 2
        for at, (name, (usual, unusual)) in enumerate(features.items()):
            turns_dense = at == 0 and step > length // 2
            is_late = at == 15 and step < length // 3
            if not is_late:
                x[name] = (
                    unusual() if generator.random() < (0.7 if turns_dense else 0.06) else usual
                )
                signal += at % 3 == 0 and x[name] != usual
        y = generator.randrange(n_classes) if generator.random() < 0.15 else signal % n_classes
        records.append(
            (x, y + 0.25 * (step % 3) if regression else y, generator.randint(1, heaviest))
        )
    return records


def word_stream(seed, length, regression=False, n_words=60):
    """Bags of words, some counted and some nominal, whose vocabulary shifts as the stream goes."""
    generator, records = random.Random(seed), []
    weights = generator.choice([[1], [1, 2], [0.25, 1, 2.5]])
    for step in range(length):
        shift = step * n_words // length // 2
        words = [int(n_words * generator.random() ** 2) + shift for _ in range(step % 5)]
        x = {
            f"w{word}": "ab"[step % 2] if word % 4 == 3 else generator.choice([1, 1, 2])
            for word in words
        }
        y = generator.randrange(3) if generator.random() < 0.1 else any(w % 7 == 0 for w in words)
        if step > length // 3:
            x["late"] = generator.randrange(3)
        records.append((x, y + 0.25 * (step % 3) * regression, generator.choice(weights)))
    return [(x, y if regression else int(y), w) for x, y, w in records]
