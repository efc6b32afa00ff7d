# The image of one function folder. BASE is what the folder's own Dockerfile built, or else Passoff's image.
ARG PASSOFF_IMAGE
ARG BASE

FROM ${PASSOFF_IMAGE} AS passoff

FROM ${BASE}
USER root
ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_BREAK_SYSTEM_PACKAGES=1
COPY --from=passoff /src /opt/passoff-source
RUN cd / && python3 -c 'import passoff' 2>/dev/null \
    || python3 -m pip install -r /opt/passoff-source/requirements.txt /opt/passoff-source
# Apart from the code, so that an edit does not install them again. The first name is there so that one always matches.
COPY .passoff.Dockerfile requirements*.txt /opt/function/
RUN [ ! -e /opt/function/requirements.txt ] || python3 -m pip install -r /opt/function/requirements.txt
ARG FOLDER
COPY [".", "/app/functions/${FOLDER}/"]
WORKDIR /app
USER 10001:10001
HEALTHCHECK NONE
