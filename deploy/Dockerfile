# From the repository's root:
#   docker build -f deploy/Dockerfile -t stopout:0.2.0 .                       what a worker needs
#   docker build -f deploy/Dockerfile -t stopout:0.2.0-full --target full .    every verb

# It has a compiler, for any dependency without a wheel for the platform.
FROM python:3.14-trixie AS source
WORKDIR /src
COPY . .
RUN python -m venv --without-pip /opt/stopout && mkdir /data

FROM source AS full-packages
RUN pip --python /opt/stopout/bin/python install --no-cache-dir --no-compile --constraint constraints.txt '.[msk]'

# Without the libraries for logs, training, reports and the demo. They are struck from the list, not
# uninstalled, so that pip leaves out what only they need as well.
FROM source AS worker-packages
RUN sed -Ei '/^ +"(confluent-kafka|duckdb|fastexcel|jinja2|joblib|matplotlib|polars|pyjwt|scikit-learn|scipy|threadpoolctl|xgboost|xopen)/d' pyproject.toml \
    && pip --python /opt/stopout/bin/python install --no-cache-dir --no-compile --constraint constraints.txt .

FROM python:3.14-slim-trixie AS runtime
COPY --from=source --chown=10001:10001 /data /data
# Numba compiles for the processor that it finds, and needs a folder to write to. So /tmp is the one
# place that must be writable, and the root filesystem can be read-only.
ENV PATH=/opt/stopout/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    PYTHONPYCACHEPREFIX=/tmp/python \
    STOPOUT_HTTP_HOST=0.0.0.0 \
    STOPOUT_HTTP_PORT=9464
USER 10001:10001
WORKDIR /data
EXPOSE 8080 9464
ENTRYPOINT ["stopout"]
CMD ["--help"]

FROM runtime AS full
COPY --from=full-packages /opt/stopout /opt/stopout

FROM runtime AS worker
COPY --from=worker-packages /opt/stopout /opt/stopout
