# Redis with Passoff's configuration. The build context is this folder.
ARG REDIS_IMAGE=redis:7.2
FROM ${REDIS_IMAGE}
RUN install -d -o redis -g redis -m 700 /data
COPY --chown=redis:redis redis.conf /etc/passoff-redis.conf
WORKDIR /data
USER redis
# Protected mode would refuse the other containers. Nothing else can connect, as no port is published.
ENTRYPOINT ["redis-server", "/etc/passoff-redis.conf", "--protected-mode", "no"]
