# Run `sh infra/make-secrets.sh` once, put your models and their keys in secrets/, then `docker compose up --build -d`.
# docs/deployment.md has the rest.
name: wakeline

x-environment: &environment
  WAKELINE_OTEL_ENABLED: "true"
  OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318

x-config: &config
  type: bind
  source: ./secrets/config.toml
  target: /var/lib/wakeline/config.toml
  read_only: true
  bind: {create_host_path: false}

x-service: &service
  image: wakeline
  pull_policy: never
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment: *environment
  volumes: [*config]
  # A service drains for up to 25 s, and needs the store until then. Its health check is the image's.
  stop_grace_period: 30s
  depends_on: [event_store]

services:
  nats:
    image: nats:2.10-alpine
    restart: unless-stopped
    command: [nats-server, --config, /etc/nats/wakeline.conf, --store_dir, /data]
    volumes:
      - nats:/data
      - type: bind
        source: ./secrets/nats-1.conf
        target: /etc/nats/wakeline.conf
        read_only: true
        bind: {create_host_path: false}
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "4222"]
      interval: 5s

  postgres:
    image: postgres:17
    restart: unless-stopped
    env_file: secrets/postgres.env
    environment: {POSTGRES_USER: wakeline, POSTGRES_DB: wakeline}
    networks: [database]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wakeline]
      interval: 5s
      start_period: 2m

  qdrant:
    image: qdrant/qdrant:v1.16.0
    restart: unless-stopped
    env_file: secrets/qdrant.env
    environment: {QDRANT__TELEMETRY_DISABLED: "true"}
    networks: [vectors]
    volumes: ["qdrant:/qdrant/storage"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/6333"]
      interval: 5s
      start_period: 2m

  jaeger:
    image: jaegertracing/jaeger:2.10.0
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686"]
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:16686/"]
      interval: 5s
      start_period: 1m

  event_store:
    <<: *service
    build:
      context: .
      args:
        BASE: ${BASE:-python:3.11-slim-trixie}
    command: [service, event_store]
    env_file: secrets/event_store.env
    networks: [default, database]
    depends_on: [nats, postgres]

  gateway:
    <<: *service
    command: [service, gateway, --host-name, gateway]
    env_file: secrets/gateway.env
    ports: ["127.0.0.1:8420:8420"]
    volumes: ["gateway:/var/lib/wakeline", *config]

  conductor:
    <<: *service
    command: [service, conductor]
    env_file: secrets/conductor.env

  planner:
    <<: *service
    command: [service, planner]
    env_file: [secrets/planner.env, secrets/models.env]

  coder:
    <<: *service
    command: [service, coder]
    env_file: [secrets/coder.env, secrets/models.env]

  reviewer:
    <<: *service
    command: [service, reviewer]
    env_file: [secrets/reviewer.env, secrets/models.env]

  guardian:
    <<: *service
    command: [service, guardian]
    env_file: [secrets/guardian.env, secrets/models.env]

  memory:
    <<: *service
    command: [service, memory]
    env_file: [secrets/memory.env, secrets/models.env]
    environment:
      <<: *environment
      WAKELINE_MEMORY__QDRANT_URL: http://qdrant:6333
      HF_HOME: /var/lib/wakeline/cache/hub
    networks: [default, vectors]
    volumes: ["memory:/var/lib/wakeline", *config]

  workspace:
    <<: *service
    command: [service, workspace, --sandbox, local]
    env_file: secrets/workspace.env
    # bubblewrap must make a user namespace and mount /proc in it, which Docker's default profiles forbid.
    # docs/security.md says what this costs.
    security_opt: ["no-new-privileges:true", seccomp=unconfined, apparmor=unconfined, systempaths=unconfined]

networks:
  database: {internal: true}
  vectors: {internal: true}

volumes:
  nats:
  postgres:
  qdrant:
  gateway:
  memory:
