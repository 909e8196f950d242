# A gateway on PostgreSQL that scores on NVIDIA's Triton. docs/deployment.md has the steps.
name: canship

x-database-password: &database-password ${POSTGRES_PASSWORD:?Set it in deploy/.env}

services:
  gateway:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      CANSHIP_STORE_URL: postgresql://canship@postgres/canship
      PGPASSWORD: *database-password
      CANSHIP_LISTEN: 0.0.0.0:50051
      CANSHIP_HTTP: 0.0.0.0:8051
      CANSHIP_TLS_CERTIFICATE: /run/secrets/gateway.pem
      CANSHIP_TLS_KEY: /run/secrets/gateway.key
      CANSHIP_TRITON: triton:8001
      CANSHIP_WORKERS: ${GATEWAY_WORKERS:-2}
    secrets: [gateway.pem, gateway.key]
    volumes:
      - models:/home/canship/model_repository
      - cache:/home/canship/.cache # The downloaded text encoder.
      - text-cache:/home/canship/cache # The encoded item names and reviews.
    ports:
      - ${PUBLISH_ON:-127.0.0.1}:50051:50051
      - ${PUBLISH_ON:-127.0.0.1}:8051:8051
    networks: [default, store, scoring]
    # Not on Triton: the gateway scores by itself until Triton answers.
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      # The certificate is for the public name, not for 127.0.0.1. The empty ProxyHandler ignores
      # https_proxy, which Docker can inject.
      test:
        - CMD
        - python
        - -c
        - >-
          import ssl; from urllib.request import HTTPSHandler, ProxyHandler, build_opener;
          build_opener(ProxyHandler({}), HTTPSHandler(context=ssl._create_unverified_context()))
          .open('https://127.0.0.1:8051/ready')
      interval: 10s
      start_period: 2m
    init: true
    stop_grace_period: 20s
    restart: unless-stopped

  triton:
    # Its libtorch must be no older than the torch that wrote model.pt.
    image: nvcr.io/nvidia/tritonserver:26.08-py3
    command:
      - tritonserver
      - --model-repository=/models
      - --model-control-mode=poll
      - --repository-poll-secs=1
      - --model-config-name=live
      - --exit-on-error=false
      - --http-address=127.0.0.1 # For the health check only.
    volumes:
      - models:/models:ro
    # It has no login, so only the gateway may reach it.
    networks: [scoring]
    healthcheck:
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://127.0.0.1:8000/v2/health/ready"]
      interval: 10s
      timeout: 5s
      start_period: 2m
    deploy:
      replicas: ${TRITON_REPLICAS:-1}
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }
    stop_grace_period: 40s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: canship
      POSTGRES_PASSWORD: *database-password
    volumes:
      - store:/var/lib/postgresql/data
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=canship]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

networks:
  store: { internal: true }
  scoring: { internal: true }

secrets:
  gateway.pem: { file: tls/gateway.pem }
  gateway.key: { file: tls/gateway.key }

volumes:
  cache:
  models:
  store:
  text-cache:
