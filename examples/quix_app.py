"""A Quix Streams application with a tree for each machine, which raises alerts.

    python examples/quix_app.py localhost:9092 readings alerts

A reading has its machine as the key, and a value such as
{"id": 7, "fahrenheit": 180.5, "vibration": 0.4, "failed": false}.
"""

import sys

from quixstreams import Application

from streamtree.cluster import predict_then_learn

servers, readings, alerts = sys.argv[1:]
app = Application(
    servers,
    consumer_group=f"{alerts}-app",
    processing_guarantee="exactly-once",
    auto_offset_reset="earliest",
    commit_interval=0.5,
)

frame = app.dataframe(app.topic(readings))
frame["celsius"] = (frame["fahrenheit"] - 32) / 1.8

frame = predict_then_learn(app, frame, target="failed", id="id", ignore=["fahrenheit"])

frame = frame.apply(lambda line: {"id": line["id"], "risk": line["probabilities"].get("true", 0)})
frame.filter(lambda alert: alert["risk"] > 0.5).to_topic(app.topic(alerts))

app.run()
