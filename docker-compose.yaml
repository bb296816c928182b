# Airflow, its metadata database, and a warehouse behind Toxiproxy. docs/compose.md has the details.
#
#   docker compose up                                                     # the UI is at http://127.0.0.1:8080
#   AIRFLOW_EXECUTOR=CeleryExecutor docker compose --profile celery up
#
# With `deployment: compose`, airflow-chaos runs these services too, with commands, variables and mounts of its own.
name: airflow-chaos

x-airflow: &airflow
  image: ${AIRFLOW_IMAGE_NAME:-apache/airflow:3.4.1}
  environment: &airflow-environment
    AIRFLOW__CORE__EXECUTOR: ${AIRFLOW_EXECUTOR:-LocalExecutor}
    AIRFLOW__CORE__PARALLELISM: "8"
    AIRFLOW__CORE__LOAD_EXAMPLES: "False"
    AIRFLOW__CORE__EXECUTION_API_SERVER_URL: http://api-server:8080/execution/
    AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS: "True"
    AIRFLOW__API__SECRET_KEY: &secret for-a-throwaway-stack-on-loopback-only-never-for-a-real-deployment
    AIRFLOW__API_AUTH__JWT_SECRET: *secret
    AIRFLOW__CORE__FERNET_KEY: ""
    AIRFLOW__DATABASE__SQL_ALCHEMY_CONN: postgresql+psycopg2://postgres:postgres@metadata-db/postgres
    AIRFLOW__CELERY__RESULT_BACKEND: db+postgresql+psycopg2://postgres:postgres@metadata-db/postgres
    AIRFLOW__CELERY__BROKER_URL: redis://broker:6379/0
    AIRFLOW_CONN_WAREHOUSE: postgresql://postgres:postgres@toxiproxy:5432/warehouse
    CONNECTION_CHECK_MAX_COUNT: "0" # depends_on has already waited
  volumes:
    - ./dags:/opt/airflow/dags:ro
    - logs:/opt/airflow/logs
  restart: unless-stopped
  depends_on:
    migrate: {condition: service_completed_successfully}

x-postgres: &postgres
  image: ${POSTGRES_IMAGE_NAME:-postgres:15.14-bookworm}
  healthcheck:
    # Over TCP, since the server that runs the first set-up listens only on its socket.
    test: [CMD, pg_isready, --host=127.0.0.1, --username=postgres]
    interval: 2s
    retries: 60

services:
  migrate:
    <<: *airflow
    command: db migrate
    restart: "no"
    depends_on:
      metadata-db: {condition: service_healthy}

  api-server:
    <<: *airflow
    command: api-server
    networks: [default, published]
    ports: ["127.0.0.1:${AIRFLOW_PORT:-8080}:8080"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as it; it.urlopen('http://127.0.0.1:8080/execution/health')"]
      interval: 3s
      retries: 100

  scheduler:
    <<: *airflow
    command: scheduler

  dag-processor:
    <<: *airflow
    command: dag-processor

  triggerer:
    <<: *airflow
    command: triggerer

  worker:
    <<: *airflow
    profiles: [celery]
    command: celery worker
    environment:
      <<: *airflow-environment
      DUMB_INIT_SETSID: "0" # so that SIGTERM reaches the worker alone, which then lets its tasks finish

  broker:
    image: ${REDIS_IMAGE_NAME:-redis:7.2.7-bookworm}
    profiles: [celery]

  metadata-db:
    <<: *postgres
    environment: {POSTGRES_PASSWORD: postgres}

  warehouse:
    <<: *postgres
    environment: {POSTGRES_PASSWORD: postgres, POSTGRES_DB: warehouse}
    volumes: ["./sql:/docker-entrypoint-initdb.d:ro"]

  toxiproxy:
    image: ${TOXIPROXY_IMAGE_NAME:-ghcr.io/shopify/toxiproxy:2.11.0}
    command: [-host=0.0.0.0, -config=/proxies.json]
    configs: [{source: proxies, target: /proxies.json}]
    networks: [default, published]
    ports: ["127.0.0.1:${TOXIPROXY_PORT:-8474}:8474", "127.0.0.1:${WAREHOUSE_PORT:-15432}:5432"]
    depends_on:
      warehouse: {condition: service_healthy}

configs:
  proxies:
    content: '[{"name": "warehouse", "listen": "0.0.0.0:5432", "upstream": "warehouse:5432", "enabled": true}]'

networks:
  default: {internal: true} # tasks have no route out
  published: {}

volumes:
  logs: {}
