FROM python:3.13-slim

COPY pyproject.toml README.md /src/
COPY streamtree /src/streamtree
RUN pip install --no-cache-dir "/src[confluent,cluster]" && rm -r /src

RUN useradd --create-home streamtree && install -d -o streamtree /data
COPY configs /opt/streamtree/configs
COPY scripts/feed-demo /opt/streamtree/feed-demo
USER streamtree

# Running the demo compiles the engine now, instead of at every container's first start.
ENV NUMBA_CACHE_DIR=/home/streamtree/numba
RUN streamtree demo /tmp/demo && rm -r /tmp/demo

WORKDIR /data
ENTRYPOINT ["streamtree"]
