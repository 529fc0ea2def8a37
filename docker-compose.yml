# Apache Kafka, a feeder of demo records, streamtree learning from them, and a server of its tree.
#
#   docker compose up --build
#   docker compose --profile cluster up --build     # also three workers of `streamtree cluster`
#
# From the host, the broker is at localhost:9092, the job's metrics at http://localhost:9464/metrics
# and the server at http://localhost:8000.

services:
  kafka:
    image: apache/kafka:4.4.0
    ports:
      - "127.0.0.1:9092:19092"
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:9092,CONTROLLER://:9093,HOST://:19092
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:9092,HOST://localhost:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092 --list
      interval: 10s
      timeout: 20s
      retries: 12

  topic:
    image: apache/kafka:4.4.0
    command: >-
      /opt/kafka/bin/kafka-topics.sh --bootstrap-server kafka:9092
      --create --if-not-exists --topic segments --partitions 4
    depends_on:
      kafka:
        condition: service_healthy

  feeder:
    build: .
    entrypoint: [tini, --, python, /opt/streamtree/feed-demo, "kafka://kafka:9092/segments"]
    depends_on:
      topic:
        condition: service_completed_successfully

  streamtree:
    build: .
    # The container's own loopback cannot be reached from outside; `ports` keeps it to the host's.
    command: [run, --config, /opt/streamtree/configs/kafka.toml, --metrics-host, 0.0.0.0]
    ports:
      - "127.0.0.1:9464:9464"
    volumes:
      - streamtree:/data
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 5s
      start_period: 2m
    # Time to finish the batch and write a checkpoint.
    stop_grace_period: 30s
    restart: on-failure
    depends_on:
      topic:
        condition: service_completed_successfully

  serve:
    build: .
    command: [serve, "kafka://kafka:9092/segments.snapshots", --host, 0.0.0.0, --port, "8000"]
    ports:
      - "127.0.0.1:8000:8000"
    read_only: true
    restart: on-failure
    depends_on:
      streamtree:
        condition: service_healthy

  # No volume: a worker's state is in its changelog, and a new one rebuilds it from there.
  worker:
    profiles: [cluster]
    build: .
    command: [cluster, --config, /opt/streamtree/configs/cluster.toml]
    deploy:
      replicas: 3
    stop_grace_period: 30s
    restart: on-failure
    depends_on:
      topic:
        condition: service_completed_successfully

volumes:
  kafka:
  streamtree:
