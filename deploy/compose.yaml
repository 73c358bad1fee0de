# Prefect on PostgreSQL, a Dask scheduler and any number of workers. docs/cluster.md has the steps.
name: labelweave

x-labelweave: &labelweave
  image: labelweave
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  # The owner of ./tls and ./data.
  user: ${OWNER:?set OWNER to your uid:gid}
  init: true
  restart: unless-stopped

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    networks: [prefect]
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set DATABASE_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]
      interval: 3s
      retries: 20

  prefect:
    <<: *labelweave
    command: prefect server start --host 0.0.0.0
    networks: [prefect]
    ports:
      - 127.0.0.1:4200:4200
    environment:
      PREFECT_SERVER_DATABASE_CONNECTION_URL: postgresql+asyncpg://prefect:${DATABASE_PASSWORD}@postgres/prefect
      PREFECT_SERVER_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?set PREFECT_PASSWORD}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE: "200"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE: "100"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL: "1"
    depends_on:
      postgres:
        condition: service_healthy
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 5s
      retries: 40

  scheduler:
    <<: *labelweave
    command: >-
      dask scheduler --host scheduler
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    networks: [dask]
    ports:
      - 127.0.0.1:8787:8787
    volumes:
      - ./tls:/tls:ro

  # Workers see neither the data's folder nor Prefect.
  worker:
    <<: *labelweave
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --no-dashboard --preload labelweave.tasks.preload
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    networks: [dask]
    volumes:
      - ./tls:/tls:ro
    depends_on: [scheduler]
    deploy:
      replicas: 2

  flows:
    <<: *labelweave
    command:
      - sh
      - -ec
      - |
        prefect work-pool create labelweave --type process --overwrite
        prefect --no-prompt deploy --all --prefect-file /opt/deploy/prefect.yaml
        exec prefect worker start --pool labelweave
    networks: [prefect, dask]
    environment:
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD}
      LABELWEAVE_CLUSTER: tls://scheduler:8786
      LABELWEAVE_TLS: /tls
      LABELWEAVE_HOME: /data/.labelweave
      DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status
    volumes:
      - ./tls:/tls:ro
      - ./data:/data
    depends_on:
      prefect:
        condition: service_healthy
      scheduler:
        condition: service_started

networks:
  prefect:
  dask:

volumes:
  database:
