# A cluster on one machine. See docs/cluster.md; the four secrets go in .env, beside this file.
name: loopledger

x-loopledger: &loopledger
  build:
    context: ..
    dockerfile: compose/Dockerfile
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  read_only: true
  tmpfs: [/tmp]
  volumes:
    - ${LOOPLEDGER_PROJECT_FOLDER:-./project}:/project:ro
  depends_on:
    kafka: {condition: service_healthy}
    clickhouse: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/healthz')"]
    interval: 10s
    timeout: 5s
    start_period: 60s

x-ledger: &ledger
  LOOPLEDGER_CLICKHOUSE: http://loopledger:${CLICKHOUSE_PASSWORD:?set it in compose/.env}@clickhouse:8123/loopledger

services:
  gateway:
    <<: *loopledger
    command: [serve, --kafka, "kafka:19092", --host, 0.0.0.0, --port, "8080"]
    environment:
      LOOPLEDGER_TOKEN: ${LOOPLEDGER_TOKEN:?set it in compose/.env}
    ports: ["127.0.0.1:4318:8080"]

  writer:
    <<: *loopledger
    command: [writer, --kafka, "kafka:19092", --host, 0.0.0.0, --port, "8080"]
    environment: *ledger

  worker:
    <<: *loopledger
    command: [worker, --kafka, "kafka:19092", --host, 0.0.0.0, --port, "8080"]
    environment:
      <<: *ledger
      ANTHROPIC_API_KEY: ${ANTHROPIC_API_KEY:-}  # used only if the project file turns the judge on
      LOOPLEDGER_WEBHOOK_URL: ${LOOPLEDGER_WEBHOOK_URL:-}

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      CLUSTER_ID: bG9vcGxlZGdlci1sb2NhbA
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: CONTROLLER://0.0.0.0:19093,INTERNAL://0.0.0.0:19092,HOST://0.0.0.0:9092
      KAFKA_ADVERTISED_LISTENERS: CONTROLLER://kafka:19093,INTERNAL://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT,HOST:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:19093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"  # an early producer would get a topic of one partition
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # with no replica, only the disk outlasts a power cut
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:9092:9092"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s

  clickhouse:
    image: clickhouse/clickhouse-server:26.8
    restart: unless-stopped
    environment:
      CLICKHOUSE_DB: loopledger
      CLICKHOUSE_USER: loopledger
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in compose/.env}
      CLICKHOUSE_ANALYST_PASSWORD: ${CLICKHOUSE_ANALYST_PASSWORD:?set it in compose/.env}
    ulimits: {nofile: 262144}
    volumes:
      - clickhouse:/var/lib/clickhouse
      - ./clickhouse/analyst.xml:/etc/clickhouse-server/users.d/analyst.xml:ro
    ports: ["127.0.0.1:8123:8123"]
    healthcheck:
      # By its name: during the first start, a temporary server answers on loopback alone.
      test: [CMD, wget, -q, --spider, "http://clickhouse:8123/ping"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  grafana:
    image: grafana/grafana:13.3.1
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in compose/.env}
      GF_PLUGINS_PREINSTALL_SYNC: grafana-clickhouse-datasource@4.22.1
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /var/lib/grafana/dashboards/quality.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      CLICKHOUSE_ANALYST_PASSWORD: ${CLICKHOUSE_ANALYST_PASSWORD:?set it in compose/.env}
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      writer: {condition: service_healthy}  # it has made the views
    healthcheck:
      test: [CMD, wget, -q, --spider, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 120s

volumes:
  kafka:
  clickhouse:
  grafana:
