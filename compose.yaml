# Set POSTGRES_PASSWORD and RAY_TOKEN in .env. See docs/operating.md.
name: rlweb

x-service: &service
  restart: unless-stopped
  logging: {driver: local} # Unlike the default, it rotates.

x-server: &server
  <<: *service
  build: .
  volumes: [data:/data]
  environment:
    RLWEB_DATABASE_URL: postgres://rlweb:${POSTGRES_PASSWORD:?set it in .env}@postgres/rlweb
    RLWEB_REDIS_URL: redis://redis:6379/0
    RLWEB_RAY_ADDRESS: http://ray:8265
    RLWEB_RAY_TOKEN: ${RAY_TOKEN:?set it in .env}
    RLWEB_JOB_URL: http://web:8000
    RLWEB_URL: ${RLWEB_URL:-http://localhost:8000}
    RLWEB_NETWORK: ${RLWEB_NETWORK:-private}

services:
  web:
    <<: *server
    ports: ["127.0.0.1:8000:8000"]
    networks: [stores, jobs]
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    healthcheck: # /healthz would wait for the worker, which waits for this.
      test: [CMD, python, -c, "import socket; socket.create_connection(('localhost', 8000))"]
      interval: 5s
      start_period: 2m

  worker:
    <<: *server
    # It is stopped before what it depends on, and waits while runs save a checkpoint through those.
    command: [rlweb, worker, --pause-on-stop]
    stop_grace_period: 11m
    networks: [stores, jobs]
    depends_on:
      web: {condition: service_healthy}
      ray: {condition: service_started}

  # Users' code runs here, so it has neither the data folder nor a way to the stores.
  ray:
    <<: *service
    build: .
    command: [python, -m, rlweb.stack.ray_head, --host=0.0.0.0, --port=8265]
    init: true
    shm_size: 2gb
    networks: [jobs]
    environment:
      RAY_AUTH_TOKEN: ${RAY_TOKEN:?set it in .env}

  redis:
    <<: *service
    image: redis:8
    command: [redis-server, --save, ""]
    networks: [stores]

  postgres:
    <<: *service
    image: postgres:15
    networks: [stores]
    volumes: [postgres:/var/lib/postgresql/data]
    environment:
      POSTGRES_USER: rlweb
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD, pg_isready, --host=localhost, --username=rlweb]
      interval: 5s

networks: {stores: {internal: true}, jobs: {}}
volumes: {data: {}, postgres: {}}
