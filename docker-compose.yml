# docker compose up --build --scale worker=3

x-service: &service
  restart: unless-stopped
  # Longer than the 25 seconds that a worker gives its running steps.
  stop_grace_period: 30s
  init: true
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-build: &build
  context: .
  dockerfile: infra/docker/Dockerfile
  args:
    PYTHON_IMAGE: ${PASSOFF_PYTHON_IMAGE:-python:3.11-slim}

x-settings: &settings
  PASSOFF_REDIS_URL: redis://:${PASSOFF_REDIS_PASSWORD:-}@redis:6379
  PASSOFF_FILES: ${PASSOFF_FILES:-/files}
  PASSOFF_LEASE:
  PASSOFF_BACKLOG:
  PASSOFF_GROWTH:
  PASSOFF_LOG_FORMAT:

services:
  redis:
    <<: *service
    build:
      context: infra/docker
      dockerfile: redis.Dockerfile
      args:
        REDIS_IMAGE: ${PASSOFF_REDIS_IMAGE:-redis:7.2}
    command: ["--maxmemory", "${PASSOFF_REDIS_MAXMEMORY:-1gb}", "--requirepass", "${PASSOFF_REDIS_PASSWORD:-}"]
    environment:
      REDISCLI_AUTH: ${PASSOFF_REDIS_PASSWORD:-}
    volumes:
      - redis:/data
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 2s
      timeout: 5s
      # Loading a large append-only file is slow, not unhealthy.
      start_period: 5m

  gateway:
    <<: *service
    build:
      <<: *build
      target: gateway
    ports:
      - "127.0.0.1:${PASSOFF_PORT:-8000}:8000"
    environment:
      <<: *settings
      PASSOFF_TOKEN:
      # For `docker compose exec gateway passoff status`.
      PASSOFF_URL: http://127.0.0.1:8000
      PASSOFF_WEBHOOK_SECRET:
      PASSOFF_ORIGINS:
      PASSOFF_LANGUAGE:
      PASSOFF_PUBLIC_URL:
      OTEL_EXPORTER_OTLP_ENDPOINT:
      OTEL_EXPORTER_OTLP_HEADERS:
      OTEL_SERVICE_NAME:
      PASSOFF_HISTORY: ${PASSOFF_HISTORY:-sqlite:////data/history.db}
      PASSOFF_RATE_LIMIT:
      PASSOFF_ADDRESS_JOBS:
      PASSOFF_ADDRESS_MIB:
      # A proxy on the host arrives from the address of Docker's bridge. Only the host can reach the port above.
      PASSOFF_TRUSTED_PROXIES: ${PASSOFF_TRUSTED_PROXIES:-127.0.0.1,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16}
    volumes:
      # The generated token and the history are in this volume, so no worker mounts it.
      - gateway:/data
      - files:/files
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - |
          from http.client import HTTPConnection
          gateway = HTTPConnection("127.0.0.1", 8000)
          gateway.request("GET", "/readyz")
          raise SystemExit(gateway.getresponse().status != 200)
      interval: 5s
      timeout: 5s
      start_period: 30s

  worker:
    <<: *service
    build:
      <<: *build
      target: worker
    command: passoff worker --role shared --concurrency ${PASSOFF_CONCURRENCY:-100} --ready-file /tmp/ready
    environment:
      <<: *settings
      PASSOFF_PUBLIC_URL: &public-url ${PASSOFF_PUBLIC_URL:-http://127.0.0.1:8000}
      PASSOFF_DB_CONNECTIONS:
      PARTNER_URL: # functions/signup
      SIGNUP_DB: # functions/signup
      STAND_IN_SECONDS: # functions/signup
    volumes:
      - worker:/data
      - files:/files
    depends_on:
      redis: {condition: service_healthy}
    healthcheck: &heartbeat
      # The service touches this file whenever it has reached Redis.
      test: find /tmp/ready -newermt '10 seconds ago' | grep -q .
      interval: 5s
      timeout: 5s
      start_period: 30s

  scaler:
    <<: *service
    build:
      <<: *build
      target: base
    command: passoff scaler --ready-file /tmp/ready
    # Root, to use the socket and to read the functions whoever owns them.
    user: root
    cap_add: [DAC_OVERRIDE]
    environment:
      <<: *settings
      PASSOFF_PUBLIC_URL: *public-url
      PASSOFF_IDLE:
    volumes:
      - ${PASSOFF_DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
      - ./functions:/app/functions:ro
      # Only so that it knows which volume to give the functions.
      - files:/files:ro
    depends_on:
      redis: {condition: service_healthy}
    healthcheck: *heartbeat

volumes:
  redis:
  gateway:
  worker:
  files:
