# A trial on one machine, with invented learners: docker compose -f deploy/compose.yaml up --build
name: stopout

x-stopout: &stopout
  image: stopout:0.2.0-full
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes:
    - data:/data
    - scratch:/tmp # shared, so that the compiled code is made once
  environment:
    STOPOUT_BROKER: kafka:19092
    STOPOUT_APP: stopout
    STOPOUT_MODEL: /data/model.stopout
    STOPOUT_KEY_FILE: /data/gateway.key

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "localhost:19092", --list]
      interval: 30s
      timeout: 30s
      start_period: 2m

  # It keeps a key and a model that are there, so that starting again spoils no token and undoes no swap.
  train:
    <<: *stopout
    build: {context: .., dockerfile: deploy/Dockerfile, target: full}
    entrypoint: [sh, -ec]
    command:
      - |
        test -e gateway.key || (umask 077; python -c 'import secrets; print(secrets.token_hex(32))' > gateway.key)
        test -e model.stopout && exit
        stopout simulate -o past.parquet --learners 2000 --seed 1
        stopout simulate -o live.parquet --learners 10000 --seed 2
        stopout train past.parquet -o model.stopout

  worker:
    <<: *stopout
    image: stopout:0.2.0
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker}
    command: [worker]
    restart: unless-stopped
    stop_grace_period: 1m
    deploy: {replicas: 2}
    depends_on:
      kafka: {condition: service_healthy}
      train: {condition: service_completed_successfully}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 5m

  # The board is at http://127.0.0.1:8080/#token=TOKEN, with the token that this prints:
  #   docker compose -f deploy/compose.yaml exec gateway stopout token --can read
  gateway:
    <<: *stopout
    command: [serve, --host, 0.0.0.0]
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    depends_on:
      worker: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
      timeout: 5s
      start_period: 5m

  replay:
    <<: *stopout
    command: [replay, live.parquet, --app, stopout, --rate, "200"]
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro"]

  # Anyone on this machine may look. There is no account, and so no default password.
  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/stopout.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/stopout.yaml:ro
      - ./grafana/stopout.json:/etc/grafana/dashboards/stopout.json:ro
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/stopout.json

volumes:
  data:
  kafka:
  scratch:
