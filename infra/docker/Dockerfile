# The gateway, the scaler and the shared worker. The build context is the app: the folder that holds functions/.
ARG PYTHON_IMAGE=python:3.11-slim

# A stage of its own, so that the layers below are cached by the source's content, not by its place.
FROM scratch AS source
ARG SOURCE=.
COPY ${SOURCE}/pyproject.toml ${SOURCE}/requirements.txt ${SOURCE}/README.md ${SOURCE}/LICENSE \
     ${SOURCE}/docker-compose.yml ${SOURCE}/.dockerignore /src/
COPY ${SOURCE}/passoff /src/passoff
COPY ${SOURCE}/gateway /src/gateway
COPY ${SOURCE}/infra /src/infra

FROM ${PYTHON_IMAGE} AS base
ENV PATH=/opt/passoff/bin:$PATH PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 \
    PASSOFF_DATA=/data PASSOFF_FILES=/files
COPY --from=source /src/requirements.txt /src/
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /tmp passoff \
    && install -d -o passoff -g passoff -m 700 /data /files \
    && python3 -m venv /opt/passoff \
    && pip install -r /src/requirements.txt
COPY --from=source /src /src
RUN pip install --no-deps /src
WORKDIR /app
USER passoff

FROM base AS gateway
# An app need not have a theme, and COPY needs one source that exists.
COPY --chown=passoff:passoff .dockerignore them[e] /app/theme/
CMD ["passoff", "gateway", "--host", "0.0.0.0"]

FROM base AS worker
# Copied, not mounted: a mount would keep the host's owner, whose files this user may not be allowed to read.
COPY --chown=passoff:passoff functions /app/functions
CMD ["passoff", "worker", "--role", "shared"]
