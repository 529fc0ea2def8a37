"""What a river user would write instead of `streamtree run`: the peer in benchmarks.files.

python benchmarks/river_script.py RECORDS PREDICTIONS NUMERIC_FEATURES [keep | scaled | LABELS]
"""

import collections
import heapq
import json
import sys

from river import stream, tree

TIMEOUT_SECONDS = 6 * 3600


def scaled_tree():
    from river import preprocessing

    return preprocessing.StandardScaler() | tree.HoeffdingTreeClassifier()


def test_then_train(model, records, predictions, keep):
    seen = right = 0
    for x, y in records:
        odds = model.predict_proba_one(x)
        guess = max(odds, key=odds.get) if odds else None
        model.learn_one(x, y)
        line = {"prediction": guess, "probabilities": odds, "label": y}
        if keep:
            line["fields"] = x
        predictions.write(json.dumps(line) + "\n")
        seen += 1
        right += guess == y
    return {"records": seen, "accuracy": right / seen}


def with_timeouts(model, records, labels, predictions):
    """Learn each record when its wait ends, as "no" unless a label has come."""
    waiting, found = collections.deque(), {}
    seen = scored = right = 0
    for x in heapq.merge(records, labels, key=lambda row: row["at"]):
        id, now = x.pop("id"), x.pop("at")
        while waiting and waiting[0][0] <= now:
            _, old_id, old_x, guess = waiting.popleft()
            model.learn_one(old_x, y := found.pop(old_id, "no"))
            scored += guess is not None
            right += guess == y
        if "label" in x:
            found[id] = x["label"]
            continue
        odds = model.predict_proba_one(x)
        guess = max(odds, key=odds.get) if odds else None
        predictions.write(json.dumps({"id": id, "prediction": guess, "probabilities": odds}) + "\n")
        waiting.append((now + TIMEOUT_SECONDS, id, x, guess))
        seen += 1
    return {"records": seen, "accuracy": right / scored if scored else None}


def main(path, output, numeric, case=None):
    names, numeric = [f"f{index}" for index in range(10)], int(numeric)
    model = tree.HoeffdingTreeClassifier(nominal_attributes=names[numeric:] or None)
    with open(path) as file, open(output, "w") as predictions:
        rows = map(json.loads, file)
        if case and case.endswith(".jsonl"):
            with open(case) as labels:
                return with_timeouts(model, rows, map(json.loads, labels), predictions)
        if path.endswith(".csv"):
            converters = dict.fromkeys(names[:numeric], float)
            records = stream.iter_csv(path, target="label", converters=converters)
        else:
            records = ((x, x.pop("label")) for x in rows)
        model = scaled_tree() if case == "scaled" else model
        return test_then_train(model, records, predictions, keep=case == "keep")


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
