# From the top of a clone: docker build -f deploy/Dockerfile -t llmguard .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /build
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY llmguard llmguard
COPY proxy proxy
RUN python -m venv --without-pip /opt/llmguard \
    && python -m pip --python /opt/llmguard/bin/python install --no-cache-dir -c constraints.txt ".[postgres]"

FROM ${BASE}
COPY --from=build /opt/llmguard /opt/llmguard
RUN useradd --uid 10001 --user-group --no-create-home llmguard \
    && install -d -o llmguard -g llmguard -m 0700 /data
# `llmguard erase` rewrites the store through a temporary file, which belongs on the same volume.
ENV PATH=/opt/llmguard/bin:$PATH LLMGUARD_HOST=0.0.0.0 LLMGUARD_DATA_DIR=/data SQLITE_TMPDIR=/data
# A llmguard.yaml that is mounted here is read.
WORKDIR /etc/llmguard
USER 10001:10001
VOLUME /data
EXPOSE 8080 9464
HEALTHCHECK --interval=15s --timeout=5s --start-period=10s \
    CMD ["python", "-c", "import http.client, os, sys; c = http.client.HTTPConnection('127.0.0.1', int(os.environ.get('LLMGUARD_ADMIN_PORT', 9464))); c.request('GET', '/healthz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["llmguard"]
CMD ["serve"]
