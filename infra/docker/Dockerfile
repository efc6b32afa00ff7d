# The gateway, the scaler and the shared worker. The build context is the app: the folder that holds functions/.
ARG PYTHON_IMAGE=python:3.11-slim

# A stage of its own, so that the layers below are cached by the source's content, not by its place.
FROM scratch AS source
COPY pyproject.toml requirements.txt README.md LICENSE docker-compose.yml /src/
COPY passoff /src/passoff
COPY gateway /src/gateway
COPY infra /src/infra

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

# Takes the app's code and its list of packages from the context, and leaves its secrets behind.
FROM base AS packed
COPY . /context
RUN python3 -m passoff_infra.packing /context /packed

FROM base AS gateway
COPY --from=packed /packed/gateway.txt /packed/
RUN pip install -r /packed/gateway.txt
COPY --from=packed --chown=passoff:passoff /packed/theme /app/theme
USER passoff
CMD ["passoff", "gateway", "--host", "0.0.0.0"]

FROM base AS worker
# Before the code, so that an edit does not install them again.
COPY --from=packed /packed/packages.txt /packed/constraints.txt /packed/
RUN pip install -r /packed/packages.txt
# Copied, not mounted: a mount would keep the host's owner, whose files this user may not be allowed to read.
COPY --from=packed --chown=passoff:passoff /packed/app /app
COPY --from=packed /packed/local.txt /packed/
# The check fails if the app has pinned a version with which Passoff cannot work.
RUN pip install -r /packed/local.txt && pip check
USER passoff
CMD ["passoff", "worker", "--role", "shared"]
