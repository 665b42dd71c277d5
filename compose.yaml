# A collector, a worker, the viewer and one ClickHouse server. See docs/deploy.md.
name: memspan

x-password: &password ${MEMSPAN_DB_PASSWORD:?choose a password for ClickHouse}

services:
  clickhouse:
    image: clickhouse/clickhouse-server:26.11
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: memspan
      CLICKHOUSE_PASSWORD: *password
    volumes:
      - clickhouse:/var/lib/clickhouse
    ulimits:
      nofile: 262144
    healthcheck:
      # By name, because the image first runs a server that only loopback can reach.
      test: [CMD, wget, --quiet, --spider, "http://clickhouse:8123/ping"]
      interval: 5s
      retries: 24

  collector:
    build: .
    restart: unless-stopped
    command:
      - collect
      - --db=clickhouse://memspan@clickhouse/memspan
      - --keep-days=${MEMSPAN_KEEP_DAYS:-0}
      - --host=0.0.0.0
      - --grpc-port=4317
    environment:
      MEMSPAN_DB_PASSWORD: *password
      MEMSPAN_TOKEN: ${MEMSPAN_TOKEN:?choose the token that senders must give}
    ports:
      - ${MEMSPAN_BIND:-127.0.0.1}:4318:4318
      - ${MEMSPAN_BIND:-127.0.0.1}:4317:4317
    depends_on: &clickhouse-is-up
      clickhouse:
        condition: service_healthy

  worker:
    build: .
    restart: unless-stopped
    # Readers use a worker's tables only if both have the same window.
    command:
      - worker
      - &window --db=clickhouse://memspan@clickhouse/memspan?days=${MEMSPAN_VIEW_DAYS:-7}
    environment:
      MEMSPAN_DB_PASSWORD: *password
    volumes:
      - worker:/data
    depends_on: *clickhouse-is-up

  viewer:
    build: .
    restart: unless-stopped
    command:
      - ui
      - *window
      - --host=0.0.0.0
      - --port=8501
      - --no-open
    environment:
      MEMSPAN_DB_PASSWORD: *password
      MEMSPAN_UI_TOKEN: ${MEMSPAN_UI_TOKEN:?choose the viewer's token, of 16 characters or more}
    ports:
      - ${MEMSPAN_BIND:-127.0.0.1}:8501:8501
    volumes:
      - index:/data
    depends_on: *clickhouse-is-up

volumes:
  clickhouse:
  worker:
  index:
