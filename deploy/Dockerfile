# One image for flows, the Prefect server, the scheduler and the workers, so that their versions match.
# From the repository's root: docker build -f deploy/Dockerfile -t labelweave .
FROM python:3.11-slim AS build
RUN pip install --no-cache-dir "uv==0.14.0"
ENV UV_PROJECT_ENVIRONMENT=/opt/labelweave UV_COMPILE_BYTECODE=1
WORKDIR /source
COPY pyproject.toml uv.lock README.md LICENSE ./
RUN uv sync --locked --no-dev --no-cache --no-install-project
COPY labelweave labelweave
RUN uv sync --locked --no-dev --no-cache --no-editable

FROM python:3.11-slim
COPY --from=build /opt/labelweave /opt/labelweave
# Everything that is written at run time goes where any user id can write.
ENV PATH=/opt/labelweave/bin:$PATH \
    HOME=/tmp \
    NUMBA_CACHE_DIR=/tmp/numba \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/ui
# A volume that is mounted here takes this mode.
RUN mkdir -m 1777 /state
COPY deploy/prefect.yaml /opt/deploy/prefect.yaml
USER 1000:1000
WORKDIR /data
CMD ["labelweave", "--help"]
