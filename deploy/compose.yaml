# Prefect on PostgreSQL, a Dask cluster and a prediction server. docs/cluster.md has the steps.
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
  logging:
    driver: local  # This one rotates its files.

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
      # A schedule's one slot is freed when its lease expires. A lease kept in memory would be lost in a
      # hard stop, and the slot would stay taken for good.
      PREFECT_SERVER_CONCURRENCY_LEASE_STORAGE: prefect.server.concurrency.lease_storage.filesystem
      PREFECT_HOME: /state/prefect
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE: "200"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE: "100"
      PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL: "1"
    volumes:
      - leases:/state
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
    environment:
      # It would drop a worker's copy of the data between two stages.
      DASK_DISTRIBUTED__SCHEDULER__ACTIVE_MEMORY_MANAGER__START: "False"
    volumes:
      - ./tls:/tls:ro

  # Workers see neither the data's folder nor Prefect.
  worker:
    <<: *labelweave
    command: >-
      dask worker tls://scheduler:8786 --nthreads 1 --memory-limit ${WORKER_MEMORY:-4GB}
      --no-dashboard --dashboard-address 127.0.0.1:0 --preload labelweave.tasks.preload
      --tls-ca-file /tls/ca.pem --tls-cert /tls/cert.pem --tls-key /tls/key.pem
    networks: [dask]
    volumes:
      - ./tls:/tls:ro
    depends_on: [scheduler]
    deploy:
      replicas: 2
      resources:
        limits:
          memory: ${WORKER_MEMORY:-4GB}

  flows:
    <<: *labelweave
    command:
      - sh
      - -ec
      - |
        prefect work-pool create labelweave --type process --overwrite
        prefect --no-prompt deploy --all --prefect-file /opt/deploy/prefect.yaml
        python -P -m labelweave.tasks.prefect.abandoned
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

  # Started by name, once there is a model: docker compose up --detach serve
  serve:
    <<: *labelweave
    profiles: [serve]
    command: labelweave serve ${SERVE_MODEL:-tickets.model} --host 0.0.0.0 --port 8000
    ports:
      - 127.0.0.1:8000:8000
    environment:
      LABELWEAVE_SERVE_TOKEN: ${SERVE_TOKEN:-}
    volumes:
      - ./data:/data:ro
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
      interval: 10s
      start_period: 2m

networks:
  prefect:
  dask:

volumes:
  database:
  leases:
