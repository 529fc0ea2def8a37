# The compiled engine fits one kind of processor. Naming a common kind lets an image that was built
# on one machine start on another without compiling. polars needs x86-64-v3 as well.
FROM python:3.14-slim AS base-amd64
ENV NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=""
FROM python:3.14-slim AS base-arm64
ENV NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=""

FROM base-${TARGETARCH}

# As process 1, Python would ignore SIGTERM until the job had set its handlers.
RUN apt-get update && apt-get install -y --no-install-recommends tini && rm -r /var/lib/apt/lists

RUN --mount=target=/src pip install --no-cache-dir uv \
    && uv pip install --system --no-cache --compile-bytecode --constraints /src/requirements.lock \
        "/src[cluster,confluent,registry]" \
    && pip uninstall --yes uv

# The demo compiles the engine into the package's folder, where any user can read it.
RUN streamtree demo /tmp/demo && rm -r /tmp/demo

COPY configs /opt/streamtree/configs
COPY scripts/feed-demo /opt/streamtree/feed-demo
RUN useradd --uid 1000 --create-home streamtree && install -d -o streamtree /data
# A number, so that Kubernetes can tell that it is not root.
USER 1000
# Checkpoints that are kept by default go to the volume too.
ENV XDG_STATE_HOME=/data/state
WORKDIR /data
ENTRYPOINT ["tini", "--", "streamtree"]
