# A shop in MySQL that takes an order every second, and all that it takes to keep its zipper table in a lake:
# Parquet files on MinIO, under an Iceberg REST catalog.
# It is for trying zipperd: the passwords are in the open, and the ports on loopback.
# See docs/getting-started/installing.md.
name: zipperd

x-aws: &aws
  AWS_ACCESS_KEY_ID: example
  AWS_SECRET_ACCESS_KEY: example-secret
  AWS_REGION: us-east-1

services:
  mysql:
    image: mysql:8.4
    command: [--server-id=1, --log-bin=mysql-bin, --event-scheduler=ON]
    environment:
      MYSQL_ROOT_PASSWORD: example
    volumes:
      - ./shop.sql:/docker-entrypoint-initdb.d/shop.sql:ro
      - mysql:/var/lib/mysql
    healthcheck:
      # Over TCP, which opens only after shop.sql has run.
      test: [CMD, mysqladmin, ping, --host=127.0.0.1]
      interval: 5s
      retries: 30

  kafka:
    image: apache/kafka:4.0.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_NUM_PARTITIONS: 3
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 10s
      retries: 15

  debezium:
    image: quay.io/debezium/connect:3.1
    depends_on:
      kafka: { condition: service_healthy }
      mysql: { condition: service_healthy }
    environment:
      BOOTSTRAP_SERVERS: kafka:9092
      GROUP_ID: debezium
      CONFIG_STORAGE_TOPIC: connect-configs
      OFFSET_STORAGE_TOPIC: connect-offsets
      STATUS_STORAGE_TOPIC: connect-statuses

  # Hands Debezium its settings, and exits.
  connector:
    image: curlimages/curl:8.13.0
    depends_on: [debezium]
    command: >-
      --fail --retry 60 --retry-delay 2 --retry-all-errors
      --request PUT --json @/connector.json http://debezium:8083/connectors/shop/config
    volumes:
      - ./connector.json:/connector.json:ro

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    # On a single drive, each directory is a bucket.
    entrypoint: [sh, -c, "mkdir -p /data/lake && exec minio server --address :9000 /data"]
    ports: ["127.0.0.1:9000:9000"]
    environment:
      MINIO_ROOT_USER: example
      MINIO_ROOT_PASSWORD: example-secret
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes:
      - minio:/data
    healthcheck:
      test: [CMD, curl, --fail, "http://localhost:9000/minio/health/cluster"]
      interval: 5s
      retries: 30

  # Iceberg's reference server. A new container has no tables, and zipperd then creates them again.
  catalog:
    image: apache/iceberg-rest-fixture:1.10.1
    ports: ["127.0.0.1:8181:8181"]
    environment:
      <<: *aws
      CATALOG_WAREHOUSE: s3://lake/warehouse
      CATALOG_IO__IMPL: org.apache.iceberg.aws.s3.S3FileIO
      CATALOG_S3_ENDPOINT: http://minio:9000
      CATALOG_S3_PATH__STYLE__ACCESS: "true"

  zipperd:
    build: { context: ../.., dockerfile: deploy/Dockerfile }
    depends_on:
      kafka: { condition: service_healthy }
      minio: { condition: service_healthy }
      catalog: { condition: service_started }
    environment: *aws
    ports: ["127.0.0.1:9464:9464"]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 5m
    volumes:
      - ./zipperd.conf:/etc/zipperd/zipperd.conf:ro
      - zipperd:/var/lib/zipperd

  prometheus:
    image: prom/prometheus:v3.4.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.0.0
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboard.json:ro

volumes:
  mysql:
  kafka:
  minio:
  zipperd:
